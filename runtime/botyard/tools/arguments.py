"""Parses, corrects and validates a call's arguments. Each fault becomes feedback for the model."""

import asyncio
import json
import logging
from concurrent.futures import Future
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from pydantic_core import from_json

from botyard.bots.bot import Bot
from botyard.facts import CallEnded
from botyard.threads import MOST_LEFT_RUNNING, call_function
from botyard.tools.corrections import Ambiguous, correct
from botyard.tools.examples import example
from botyard.tools.policy import matches
from botyard.tools.schema_check import BrokenSchema, find_faults
from botyard.tools.tool import Tool

log = logging.getLogger(__name__)

MAX_DEPTH = 64
"""The deepest nesting that a schema or a call's arguments may have."""
VALIDATOR_SECONDS = 10
_INVALID = "invalid arguments; nothing was run"
_hung_checks: WeakKeyDictionary[Tool, set[Future[Any]]] = WeakKeyDictionary()


class BadArguments(Exception):
    def __init__(self, *problems: dict[str, Any]) -> None:
        self._feedback = {"error": _INVALID, "problems": problems}
        self._fields = [str(problem.get("field")).partition(".")[0] for problem in problems]
        super().__init__(json.dumps(self._feedback, ensure_ascii=False))

    def with_example(self, schema: dict[str, Any]) -> str:
        """Returns the feedback, with arguments of the right shape."""
        shape = example(schema, self._fields)
        if shape is None:
            return str(self)
        return json.dumps({**self._feedback, "example": shape}, ensure_ascii=False)


def was_malformed(call: CallEnded) -> bool:
    """Returns whether `BadArguments` ended a call. Unlike a tool's own error, it has no size."""
    return not call.result_bytes and call.text.startswith(f'{{"error": "{_INVALID}"')


def parse(arguments: str) -> dict[str, Any]:
    try:
        args = from_json(arguments.strip() or "{}", allow_inf_nan=False)
    except ValueError as error:
        raise BadArguments({"problem": f"not valid JSON ({error}); send one object"}) from None
    if not isinstance(args, dict):
        raise BadArguments({"problem": "the arguments must be one JSON object"})
    if too_deep(args):
        raise BadArguments({"problem": f"the arguments are nested over {MAX_DEPTH} deep"})
    return args


def too_deep(value: Any, depth: int = MAX_DEPTH) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(too_deep(item, depth - 1) for item in inner)


def normalise(tool: Tool, args: dict[str, Any], bot: Bot) -> dict[str, Any]:
    aliases = {
        field: listed
        for pattern, fields in bot.settings.tools.aliases.items()
        if matches(tool.name, (pattern,))
        for field, listed in fields.items()
    }
    try:
        return correct(args, tool.schema, aliases)
    except Ambiguous as error:
        problem = "ambiguous; send the one that is meant, and ask the user if you cannot tell"
        raise BadArguments(
            {
                "field": error.field,
                "value": error.value,
                "problem": problem,
                "could_be": error.readings,
            }
        ) from None


async def validate(tool: Tool, args: dict[str, Any]) -> None:
    """Raises `BadArguments` unless `args` fit the tool's own schema, not the provider's form."""
    try:
        faults = await find_faults(tool.schema, args, of_tool=True)
    except BrokenSchema as error:
        log.warning("%s has a broken schema, so only it checks calls: %s", tool.name, error)
        return
    if faults:
        raise BadArguments(*({"field": field, "problem": problem} for field, problem in faults))
    if tool.check:
        hung = _hung_checks.setdefault(tool, set())
        if len(hung) >= MOST_LEFT_RUNNING:
            raise BadArguments({"problem": "too many earlier checks by this tool still hang"})
        try:
            async with asyncio.timeout(VALIDATOR_SECONDS):
                await call_function(partial(tool.check, args), hung)
        except TimeoutError:
            problem = f"the tool's own check of them took over {VALIDATOR_SECONDS} s"
            raise BadArguments({"problem": problem}) from None
