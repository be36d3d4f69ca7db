"""A short way to write the schema of a built-in tool."""

from typing import Any

TEXT = {"type": "string"}


def takes(*required: str, **properties: dict[str, Any]) -> dict[str, Any]:
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return {**schema, "required": list(required)} if required else schema
