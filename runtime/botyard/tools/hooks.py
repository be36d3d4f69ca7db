"""A project's own code around each call: `before_tool` and `after_tool`."""

import asyncio
import copy
import inspect
import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from botyard.errors import ConfigError, describe

log = logging.getLogger(__name__)

HOOK_SECONDS = 10


@dataclass(frozen=True, slots=True)
class ToolCall:
    """What a hook is told about a call."""

    bot: str
    session: str
    run: str
    user: str
    role: str
    tool: str
    args: dict[str, Any]


class Refuse(Exception):
    """Raised by a hook to refuse a call, or to withhold its result. The model reads the text."""


@dataclass(frozen=True, slots=True)
class Hooks:
    before: Sequence[Callable[..., Any]] = ()
    after: Sequence[Callable[..., Any]] = ()

    async def before_tool(self, call: ToolCall) -> dict[str, Any]:
        """The arguments as the hooks want them. Raises `Refuse`."""
        args = call.args
        for hook in self.before:
            changed = await _run(hook, dict, replace(call, args=copy.deepcopy(args)))
            args = args if changed is None else changed
        return args

    async def after_tool(self, call: ToolCall, text: str) -> str:
        """The result's text as the hooks want it. Raises `Refuse`."""
        for hook in self.after:
            changed = await _run(hook, str, replace(call, args=copy.deepcopy(call.args)), text)
            text = text if changed is None else changed
        return text


async def _run(hook: Callable[..., Any], returns: type, *args: object) -> Any:
    try:
        async with asyncio.timeout(HOOK_SECONDS):
            if inspect.iscoroutinefunction(hook):
                changed = await hook(*args)
            else:
                changed = await asyncio.to_thread(hook, *args)
        if changed is not None and not isinstance(changed, returns):
            raise TypeError(f"it must return None or a {returns.__name__}")
    except Refuse:
        raise
    except (Exception, SystemExit):
        log.exception("the hook %s failed", getattr(hook, "__name__", hook))
        raise Refuse("A check of the operator's failed.") from None
    return changed


def load_hooks(root: Path) -> Hooks:
    """From the entry points in the group `botyard.hooks`, then the project's `hooks.py`."""
    modules: dict[str, Mapping[str, Any]] = {}
    source = ""
    try:
        for entry in entry_points(group="botyard.hooks"):
            source = f"the entry point {entry.value}"
            modules[source] = vars(entry.load())
        if (file := root / "hooks.py").exists():
            source = str(file)
            modules[source] = vars(_import(file))
    except Exception as error:
        raise ConfigError(f"{source}: {type(error).__name__}: {describe(error)}") from None
    for source, names in modules.items():
        if "before_tool" not in names and "after_tool" not in names:
            mend = "define before_tool(call) or after_tool(call, text)"
            raise ConfigError(f"{source}: no hook; {mend}")
    return Hooks(
        [names["before_tool"] for names in modules.values() if "before_tool" in names],
        [names["after_tool"] for names in modules.values() if "after_tool" in names],
    )


def _import(file: Path) -> ModuleType:
    spec = spec_from_file_location("botyard_project_hooks", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
