"""Log lines, as text or as JSON, with no secret in them."""

import json
import logging
from datetime import UTC, datetime

from botyard.bots.project import Project
from botyard.errors import ConfigError
from botyard.redaction import mask
from botyard.worker.running import current_run


class _Formatter(logging.Formatter):
    def __init__(self, project: Project, as_json: bool) -> None:
        super().__init__()
        self._project, self._as_json = project, as_json

    def format(self, record: logging.LogRecord) -> str:
        text = mask(self._project.secrets.scrub(super().format(record)))
        at, where = datetime.fromtimestamp(record.created, UTC), current_run()
        if self._as_json:
            head = {
                "time": at.isoformat(timespec="milliseconds"),
                "level": record.levelname.lower(),
            }
            return json.dumps({**head, "logger": record.name, **where, "message": text})
        run = f"[{where['bot']} {where['run']}] " if where.get("run") else ""
        return f"{at:%Y-%m-%d %H:%M:%S} {record.levelname:<7} {run}{text}"


def set_up_logs(project: Project, default_level: str) -> None:
    level = (project.env.get("BOTYARD_LOG_LEVEL") or default_level).upper()
    shape = (project.env.get("BOTYARD_LOG_FORMAT") or "text").lower()
    if level not in logging.getLevelNamesMapping():
        raise ConfigError(f'BOTYARD_LOG_LEVEL: "{level}" is no level; use debug, info or warning')
    if shape not in ("text", "json"):
        raise ConfigError(f'BOTYARD_LOG_FORMAT: "{shape}" is no format; use text or json')
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(project, shape == "json"))
    # Libraries stay at WARNING: below it they print addresses, and Telegram's hold the token.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("botyard", "botyard_channels"):
        logging.getLogger(package).setLevel(level)
