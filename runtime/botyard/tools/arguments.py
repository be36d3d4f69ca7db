"""From what a model wrote to arguments that fit a tool, or to feedback that it can act on."""

import json
import logging
from itertools import islice
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from pydantic_core import from_json

from botyard.bots.bot import Bot
from botyard.errors import describe
from botyard.tools.corrections import Ambiguous, correct
from botyard.tools.policy import matches
from botyard.tools.tool import Tool

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

log = logging.getLogger(__name__)

MAX_DEPTH = 64
"""Of a schema, and of arguments."""
_validators: "WeakKeyDictionary[Tool, Validator]" = WeakKeyDictionary()


class BadArguments(Exception):
    def __init__(self, *problems: dict[str, Any]) -> None:
        feedback = {"error": "invalid arguments; nothing was run", "problems": problems}
        super().__init__(json.dumps(feedback, ensure_ascii=False))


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


def validate(tool: Tool, args: dict[str, Any]) -> None:
    """Checks against the tool's own schema, whatever form of it the provider was shown."""
    try:
        errors = list(islice(_validator(tool).iter_errors(args), 5))
    except Exception as error:
        log.warning(
            "%s has a broken schema, so only it checks calls: %s", tool.name, describe(error)
        )
        return
    if errors:
        raise BadArguments(
            *(
                {"field": ".".join(map(str, error.absolute_path)), "problem": _short(error.message)}
                for error in errors
            )
        )


def _validator(tool: Tool) -> "Validator":
    if tool not in _validators:
        from jsonschema import Draft202012Validator, FormatChecker
        from jsonschema.validators import validator_for
        from referencing import Registry

        kind = validator_for(tool.schema, default=Draft202012Validator)
        # An empty registry: a `$ref` to an address is never fetched.
        _validators[tool] = kind(
            tool.schema, registry=Registry(), format_checker=FormatChecker(["date"])
        )
    return _validators[tool]


def _short(message: str) -> str:
    return message if len(message) <= 400 else f"{message[:100]} … {message[-300:]}"
