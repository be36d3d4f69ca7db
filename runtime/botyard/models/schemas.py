"""A tool's schema as providers accept it. Arguments are still checked against the original."""

from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

_NOT_AT_ROOT = frozenset({"$ref", "allOf", "anyOf", "oneOf", "enum", "const", "not"})
_DEFINITIONS = ("$defs", "definitions")
_SIMPLE_KEYWORDS = ("type", "description", "enum", "minimum", "maximum", "pattern")
_MOST_PARTS = 2000
"""References can unfold into more than anyone could read; past this, the rest is left open."""


def with_plain_root(schema: Schema) -> Schema:
    """`schema` itself, unless its root is something other than an object with properties."""
    if schema.get("type") == "object" and "properties" in schema and not _NOT_AT_ROOT & {*schema}:
        return schema
    properties, required = _members(schema, schema, set())
    root = {key: value for key, value in schema.items() if key not in {*_NOT_AT_ROOT, "required"}}
    root |= {"type": "object", "properties": properties}
    if required:
        root["required"] = required
    if _NOT_AT_ROOT & {*schema}:
        # A reference may point into a part that was folded away.
        folded = {key: schema[key] for key in ("allOf", "anyOf", "oneOf") if key in schema}
        if any(f"'#/{key}/" in repr(schema) for key in folded):
            return simplified({**root, **folded})
    return root


def simplified(schema: Schema) -> Schema:
    """`schema` with references written out, in the few keywords that every provider knows."""
    budget = _MOST_PARTS

    def simple(part: object, inside: tuple[str, ...]) -> Schema:
        nonlocal budget
        budget -= 1
        if not isinstance(part, dict) or budget < 0:
            return {}
        if isinstance(ref := part.get("$ref"), str):
            if ref in inside:
                return {"type": "object"}
            beside = {key: value for key, value in part.items() if key != "$ref"}
            return simple(_target(ref, schema) | beside, (*inside, ref))
        kept = {key: part[key] for key in _SIMPLE_KEYWORDS if key in part}
        if "const" in part:
            kept["enum"] = [part["const"]]
        if not all(isinstance(value, str) for value in kept.get("enum", ())):
            allowed = f"One of {kept.pop('enum')}."
            kept["description"] = f"{kept.get('description', '')} {allowed}".lstrip()
        elif "enum" in kept:
            kept.setdefault("type", "string")
        if isinstance(kept.get("type"), list):
            kept["type"] = next((kind for kind in kept["type"] if kind != "null"), "string")
        for each in part.get("allOf", ()):
            kept = simple(each, inside) | kept
        properties, required = _members(part, schema, set(), choices=False)
        if properties:
            kept["properties"] = {name: simple(each, inside) for name, each in properties.items()}
            kept["required"] = [name for name in required if name in properties]
        if kept.get("type") == "array" and "items" not in kept:
            kept["items"] = simple(part.get("items"), inside)
        choices = [simple(each, inside) for each in part.get("anyOf", part.get("oneOf", ()))]
        choices = [choice for choice in choices if choice and choice.get("type") != "null"]
        return {"anyOf": choices} | kept if len(choices) > 1 else dict(*choices) | kept

    properties, required = _members(schema, schema, set())
    root = {"type": "object", "properties": properties, "required": required}
    return {"properties": {}} | simple(root, ("#",))


def _members(
    part: object, root: Schema, seen: set[str], *, choices: bool = True
) -> tuple[Schema, list[str]]:
    """Every property that `part` may have, and those that it must have in every case."""
    if not isinstance(part, dict):
        return {}, []
    properties, required = dict(part.get("properties") or {}), list(part.get("required") or ())
    certain = list(part.get("allOf", ()))
    if choices and isinstance(ref := part.get("$ref"), str) and ref not in seen:
        certain.append(_target(ref, root))
        seen = seen | {ref}
    for each in certain if len(seen) < 8 else ():
        if not choices and isinstance(each, dict) and "$ref" in each:
            each = _target(each["$ref"], root)
            seen = seen | {str(len(seen))}
        more, needed = _members(each, root, seen, choices=choices)
        properties = more | properties
        required += needed
    options = [*part.get("anyOf", ()), *part.get("oneOf", ())] if choices else []
    if found := [_members(each, root, seen) for each in options]:
        for name in dict.fromkeys(name for more, _ in found for name in more):
            forms = list(
                {repr(more[name]): more[name] for more, _ in found if name in more}.values()
            )
            properties.setdefault(name, forms[0] if len(forms) == 1 else {"anyOf": forms})
        required += [name for name in found[0][1] if all(name in needed for _, needed in found)]
    return properties, list(dict.fromkeys(required))


def _target(ref: str, root: Schema) -> Schema:
    """What a reference within the schema points to; any other points to nothing."""
    found: Any = root if ref == "#" or ref.startswith("#/") else {}
    for step in unquote(ref).split("/")[1:]:
        if isinstance(found, list):
            found = {str(index): each for index, each in enumerate(found)}
        name = step.replace("~1", "/").replace("~0", "~")
        found = found.get(name) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}
