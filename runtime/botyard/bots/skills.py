"""Skills in the Agent Skills format, read as leniently as other clients read them."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from botyard.bots.bot import Skill
from botyard.bots.disk import LARGEST_FILE, Disk, Stamp
from botyard.errors import ConfigError, did_you_mean

MOST_FILES = 200
LOADS_ANYWAY = "(the skill loads anyway)"
_LITTER = ("__pycache__", "node_modules")
_DEEPEST = 3
"""A cloned collection keeps its skills a folder or two down."""

_FRONTMATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_UNQUOTED_COLON = re.compile(r"(?m)^([\w-]+):[ \t]+(?=[^\s\"'\[{|>].*(?:\n[ \t].*)*:\s)")
_TOOL_PATTERN = re.compile(r"(?:[^\s,()]|\([^()]*\))+")


@dataclass(frozen=True, slots=True)
class _Reading:
    stamp: Stamp
    skill: Skill | None
    warning: str = ""


class Shelf:
    """Reads skills, again only when their file changed, and keeps each one's last good version."""

    def __init__(self) -> None:
        self._readings: dict[Path, _Reading] = {}

    def skills(self, disk: Disk, places: Iterable[Path], warnings: list[str]) -> dict[str, Skill]:
        """The skills in `places`, by name. An earlier place wins over a later one."""
        found: dict[str, Skill] = {}
        for place in places:
            here: dict[str, Skill] = {}
            for file in _skill_files_in(disk, place, _DEEPEST, warnings):
                reading = self._reading(disk, file)
                if reading.warning:
                    warnings.append(reading.warning)
                if (skill := reading.skill) and here.setdefault(skill.name, skill) is not skill:
                    twin = disk.label(here[skill.name].folder)
                    problem = f'name: "{skill.name}" is taken by {twin}; rename one'
                    warnings.append(f"{disk.label(file)}: {problem}")
            found = here | found
        return dict(sorted(found.items()))

    def forget_removed(self, disk: Disk) -> None:
        self._readings = {f: r for f, r in self._readings.items() if disk.seen.get(str(f))}

    def _reading(self, disk: Disk, file: Path) -> _Reading:
        stamp, last = disk.stamp(file), self._readings.get(file, _Reading(None, None))
        if stamp == last.stamp:
            return last
        try:
            reading = _Reading(stamp, *_parse(disk.text(file), file.parent, disk.label(file)))
        except ConfigError as error:
            outcome = "its last good version stays" if last.skill else "the skill is left out"
            reading = replace(last, stamp=stamp, warning=f"{error} ({outcome})")
        self._readings[file] = reading
        return reading


def _skill_files_in(disk: Disk, place: Path, depth: int, warnings: list[str]) -> Iterator[Path]:
    try:
        folders = disk.folders(place)
    except ConfigError as error:
        warnings.append(str(error))
        return
    for folder in folders:
        if file := next(filter(disk.stamp, (folder / "SKILL.md", folder / "skill.md")), None):
            yield file
        elif depth > 1 and folder.name not in _LITTER:
            yield from _skill_files_in(disk, folder, depth - 1, warnings)


def _parse(text: str, folder: Path, label: str) -> tuple[Skill | None, str]:
    """The skill, unless it hides from models, and a warning about it."""
    parts = _FRONTMATTER.fullmatch(text)
    if not parts:
        mend = "start the file with name: and description: between two lines of ---"
        raise ConfigError(f"{label}: has no frontmatter; {mend}")
    head = _frontmatter(parts[1], label)
    description = _line(head.get("description"))
    if not description:
        hint = did_you_mean("description", head) and "; check its spelling"
        raise ConfigError(
            f"{label}: description: is missing{hint or '; say when to use the skill'}"
        )
    if _is_true(head.get("disable-model-invocation")):
        return None, ""
    metadata = head["metadata"] if isinstance(head.get("metadata"), dict) else {}
    skill = Skill(
        name=_line(head.get("name")) or folder.name,
        description=description,
        body=parts[2].strip(),
        folder=folder,
        tools=_patterns(head.get("allowed-tools")),
        narrows=_is_true(metadata.get("botyard-narrow")),
        requires=_patterns(metadata.get("botyard-requires")),
    )
    problem = ""
    if skill.name != folder.name:
        problem = f'"{skill.name}" is not the name of its folder; make them the same'
    elif len(skill.name) > 64:
        problem = "is longer than 64 characters; shorten it"
    return skill, problem and f"{label}: name: {problem} {LOADS_ANYWAY}"


def _frontmatter(text: str, label: str) -> dict[str, Any]:
    import yaml

    # The usual slips: an unquoted ": " in a value, and `argument-hint: [one] [two]`.
    mended = _UNQUOTED_COLON.sub(r"\1: >-\n ", re.sub(r"(?m)^argument-hint:.*", "", text))
    faults = []
    for attempt in (text, mended):
        try:
            head = yaml.load(attempt, yaml.BaseLoader)  # every value stays text
        except (yaml.YAMLError, RecursionError) as error:
            faults.append(error)
        else:
            return head if isinstance(head, dict) else {}
    mark = getattr(faults[0], "context_mark", None) or getattr(faults[0], "problem_mark", None)
    where = f"line {mark.line + 2}: " if mark else ""
    reason = getattr(faults[0], "problem", None) or getattr(faults[0], "reason", "nested too deep")
    raise ConfigError(f"{label}: {where}the frontmatter is not YAML, {reason}; quote the value")


def _line(value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    return " ".join(word for item in items if isinstance(item, str) for word in item.split())


def _is_true(value: Any) -> bool:
    return _line(value).lower() in ("true", "yes", "on", "1")


def _patterns(value: Any) -> tuple[str, ...]:
    """Tool patterns, with Claude Code's `mcp__crm__find` and `mcp__crm` under their names here."""
    return tuple(
        re.sub(r"^mcp__(.+)", lambda m: m[1] if "__" in m[1] else f"{m[1]}__*", pattern)
        for pattern in _TOOL_PATTERN.findall(_line(value))
    )


def skill_files(skill: Skill) -> list[str]:
    """The first `MOST_FILES` paths that `read_skill_file` would open, besides SKILL.md."""

    def walk(root: Path) -> Iterator[str]:
        for at, folders, names in os.walk(root):
            folders[:] = sorted(f for f in folders if f[0] != "." and f not in _LITTER)
            for file in (Path(at, name) for name in sorted(names) if name[0] != "."):
                path = file.relative_to(root).as_posix()
                if path.lower() != "skill.md" and _inside(root, file) and file.is_file():
                    yield path

    return list(islice(walk(skill.folder.resolve()), MOST_FILES))


def read_skill_file(skill: Skill, path: str) -> str:
    """The text of a file in the skill's folder. Raises ValueError, in words for the model."""
    root = skill.folder.resolve()
    try:
        file = None if "\0" in path else _inside(root, root / path.replace("\\", "/"))
        if file is None:
            raise ValueError(f'"{path}" is not among the files of the skill "{skill.name}"')
        if not file.is_file():
            hint = did_you_mean(path, skill_files(skill))
            raise ValueError(f'the skill "{skill.name}" has no file "{path}"{hint}')
        if file.stat().st_size > LARGEST_FILE:
            raise ValueError(f'"{path}" is larger than {LARGEST_FILE // 10**6} MB')
        if "\0" not in (text := file.read_text("utf-8-sig")):
            return text
    except UnicodeDecodeError:
        pass
    except OSError as error:
        raise ValueError(f'"{path}" cannot be read: {error.strerror}') from None
    raise ValueError(f'"{path}" is a binary file; only UTF-8 text can be loaded')


def _inside(root: Path, file: Path) -> Path | None:
    """Where `file` really is, if that is within `root` and not hidden, as .env and .git are."""
    real = Path(os.path.realpath(file))
    if real.is_relative_to(root) and all(p[0] != "." for p in real.relative_to(root).parts):
        return real
    return None
