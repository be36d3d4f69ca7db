"""Ops: the writes that can be part of another atomic write, such as a commit.

Each op is declared once, below. mypy checks a constructor's arguments against the declaration,
the constructor checks their values, and lua/base.lua checks the whole list again, with the types
of its keys, before the first write. An op named in capitals is the Redis command of that name.
Any other is a Lua procedure, which documents its arguments.
"""

import json
from collections.abc import Callable, Iterable
from itertools import chain
from operator import call
from typing import Any, Never, NewType, TypeVarTuple, cast, final, get_args

from botyard.store.redis.keys import Hash, List, Set, String, ZSet

Value = str | int | float
Seconds = NewType("Seconds", int)
"""A time to live, which Redis takes only if it is positive."""
_Arguments = TypeVarTuple("_Arguments")
_Fields = dict[str, Value]


@final
class Op(tuple[object, ...]):
    """An op's name and its checked arguments. Only the constructors in this module build one."""

    __slots__ = ()

    def __new__(cls, _: Never) -> "Op":
        raise TypeError("an Op is built by one of the constructors in botyard.store.redis.ops")


def _text(value: object) -> str:
    if not isinstance(value, str):
        return str(value) if type(value) is int else _number(value, "text or a number")
    if not value.isascii():
        value.encode()  # A lone surrogate would fail the whole batch that it is sent in.
    return value


def _number(value: object, wanted: str = "a number") -> str:
    if isinstance(value, bool) or not isinstance(value, (int, float)) or value != value:
        raise ValueError(f"{value!r:.40} is not {wanted}")
    return str(value)


def _integer(value: object) -> str:
    if type(value) is not int:
        raise ValueError(f"{value!r:.40} is not a whole number")
    return str(value)


def _seconds(value: int) -> str:
    text = _integer(value)
    if value < 1:
        raise ValueError(f"{value} is not a positive number of seconds")
    return text


def _fields(fields: _Fields) -> list[str]:
    if not isinstance(fields, dict) or not fields:
        raise ValueError("it needs a dict with at least one field")
    return list(map(_text, chain.from_iterable(fields.items())))


def _ops(ops: Iterable[Op]) -> tuple[Op, ...]:
    nested = tuple(ops)
    if any(type(op) is not Op for op in nested):
        raise ValueError("it holds something that is not an Op")
    return nested


# An argument's type, to its letter in lua/base.lua and the function that checks it here.
_KINDS: dict[object, tuple[str, Callable[[Any], Any]]] = {
    String: ("K", _text),
    Hash: ("H", _text),
    List: ("L", _text),
    Set: ("S", _text),
    ZSet: ("Z", _text),
    str: ("t", _text),
    int: ("i", _integer),
    float: ("n", _number),
    Seconds: ("s", _seconds),
    _Fields: ("f", _fields),
    Iterable[Op]: ("o", _ops),
}
_SHAPES: dict[str, str] = {}


def _declare(name: str, arguments: type[tuple[*_Arguments]]) -> Callable[[*_Arguments], Op]:
    """Returns the op's constructor, which raises ValueError for an argument that it cannot take."""
    letters, checks = zip(*(_KINDS[kind] for kind in get_args(arguments)), strict=True)
    _SHAPES[name] = "".join(letters)

    def construct(*values: *_Arguments) -> Op:
        if len(values) != len(checks):
            raise TypeError(f"the op {name} takes {len(checks)} arguments, not {len(values)}")
        try:
            parts = [name, *map(call, checks, cast("tuple[object, ...]", values))]
        except ValueError as error:
            raise ValueError(f"the op {name} cannot be built: {error}") from None
        if checks[-1] is _fields:
            parts += parts.pop()
        return tuple.__new__(Op, parts)

    return construct


set_op = _declare("SET", tuple[String, str])
del_op = _declare("DEL", tuple[str])
pexpire_op = _declare("PEXPIRE", tuple[str, int])
persist_op = _declare("PERSIST", tuple[str])
publish_op = _declare("PUBLISH", tuple[str, str])
hset_op = _declare("HSET", tuple[Hash, _Fields])
hdel_op = _declare("HDEL", tuple[Hash, str])
hincrby_op = _declare("HINCRBY", tuple[Hash, str, int])
lrem_op = _declare("LREM", tuple[List, int, str])
sadd_op = _declare("SADD", tuple[Set, str])
srem_op = _declare("SREM", tuple[Set, str])
zadd_op = _declare("ZADD", tuple[ZSet, float, str])
zadd_new_op = _declare("zadd_new", tuple[ZSet, float, str])
zrem_op = _declare("ZREM", tuple[ZSet, str])
zremrangebyrank_op = _declare("ZREMRANGEBYRANK", tuple[ZSet, int, int])
zremrangebyscore_op = _declare("ZREMRANGEBYSCORE", tuple[ZSet, float, float])

accept_op = _declare("accept", tuple[str, str, str, str, str, str, int, str, str, int, int])
copy_slot_op = _declare("copy_slot", tuple[str, str])
decide_op = _declare("decide", tuple[str, str, str, str, str, float])
decline_op = _declare("decline", tuple[str, str, Iterable[Op]])
keep_bytes_op = _declare("keep_bytes", tuple[String, Hash, str])
open_op = _declare("open", tuple[str, str, str, int])
post_op = _declare("post", tuple[str, str, str])
put_op = _declare("put", tuple[str, str])
settle_op = _declare("settle", tuple[str, int, int])
unlink_op = _declare("unlink", tuple[str, str])
_once_op = _declare("once", tuple[str, Seconds, Iterable[Op]])

# Only the script of `Schedules.save` has the first of these, and that of `Rewrite.save` the rest.
rationed_op = _declare("rationed", tuple[String, int, Seconds, Iterable[Op], Iterable[Op]])
cancel_run_op = _declare("cancel_run", tuple[str])
close_session_op = _declare("close_session", tuple[str, str, str])
unlist_call_op = _declare("unlist_call", tuple[str, str])


def once_op(key: str, ops: Iterable[Op], seconds: float = 7 * 86_400) -> Op:
    """Returns an op that runs `ops`, unless one with the same key ran within `seconds`."""
    return _once_op(key, Seconds(max(1, int(seconds))), ops)


_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def encode_ops(ops: Iterable[Op]) -> str:
    return _encode(list(ops))


def lua_prelude() -> str:
    """Returns the Lua table of each op's arguments, with one letter for each argument."""
    return f"local SHAPES = {{{', '.join(f'{op} = {shape!r}' for op, shape in _SHAPES.items())}}}"
