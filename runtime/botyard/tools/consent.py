"""Which permitted calls still need a person's yes, and why."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from botyard.tools.policy import matches
from botyard.tools.tool import CallContext, Tool


@dataclass(frozen=True, slots=True)
class Circumstances:
    """What the run's journal says that bears on a call."""

    waived: Collection[str]
    unsure: Collection[str]
    """Tools with a call in this run whose outcome is unknown."""
    narrowed_to: Sequence[tuple[str, ...]]
    """The patterns of each skill that has narrowed the run."""
    behind_proposal: bool
    """An earlier write of this step was not run but proposed."""
    step_bytes: Callable[[], int]
    """The size of this step's results so far."""
    was_given: Callable[[str], bool]
    """Whether an address came from a person or a result, and not from the model."""


@dataclass(frozen=True, slots=True)
class Question:
    reason: str
    waivable: bool = False


def is_untrusted(tool: Tool, context: CallContext) -> bool:
    return tool.untrusted or any(matches(tool.name, r.untrusted) for r in context.view.rules)


def question(
    tool: Tool, args: dict[str, Any], context: CallContext, circumstances: Circumstances
) -> Question | None:
    """Why a person must decide this call, or None when it may just run."""
    view = context.view
    write, repeatable = not view.reads_only(tool), context.bot.settings.tools.repeatable
    if any(matches(tool.name, rules.ask) for rules in view.rules):
        return Question("This tool always needs approval.")
    if write and not (tool.auto or all(matches(tool.name, rules.auto) for rules in view.rules)):
        return Question("This tool can make changes.")
    if write and tool.name in circumstances.unsure and not matches(tool.name, repeatable):
        return Question("An earlier call of it has an unknown outcome, and may have gone through.")
    if not context.untrusted or tool.name in circumstances.waived:
        return None
    cause = f"The conversation holds untrusted input ({context.untrusted})"
    if write:
        return Question(f"{cause}, which could have prompted this change.", waivable=True)
    if not all(map(circumstances.was_given, _addresses(tool, args, context))):
        return Question(f"{cause}, and the model composed this address itself.", waivable=True)
    return None


def _addresses(tool: Tool, args: dict[str, Any], context: CallContext) -> list[str]:
    if tool.url_argument:
        return [args[tool.url_argument]]
    if tool.group not in context.bot.servers or not is_untrusted(tool, context):
        return []
    values = [v for value in args.values() for v in (value if isinstance(value, list) else [value])]
    return [v for v in values if isinstance(v, str) and re.match(r"(?i)\s*https?:", v)]
