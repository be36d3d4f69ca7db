"""API keys and console logins. Only the SHA-256 of each secret is stored."""

import hashlib
import secrets
import time
from dataclasses import dataclass

from botyard.chat import Person
from botyard.store.codec import decode, encode
from botyard.store.connection import Connection, Op, encode_ops
from botyard.store.members import EVERY_BOT, Members
from botyard.store.script import CORE

REVOKED_TOPIC = "by:revoked"
"""Says that some key or login has ended, so that open streams check their own."""
LINK_SECONDS = 30 * 60
LOGIN_SECONDS = 30 * 86_400

_SCRIPT = CORE.plus("keys")
_PREFIX = "sk-botyard-"  # a shape that `redaction.mask` and secret scanners know
_KEYS = "by:keys"
"""Hash: a digest to its `Key`."""
_LINKS = "by:console:links"
_LOGINS = "by:console:logins"
"""Both are sorted sets of digests, by expiry."""
_URL = "by:console:url"
_ANNOUNCE: Op = ("PUBLISH", REVOKED_TOPIC, "")


def _digest(secret: str) -> str:
    """The secrets are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class Key:
    name: str
    role: str
    created: float
    ending: str
    """The secret's last four characters, by which its holder can tell it from others."""

    @property
    def person(self) -> Person:
        return Person(f"api:{self.name}", self.name)


class Keys:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def create(self, name: str, role: str) -> str | None:
        """The new key's secret, which cannot be had again. None when the name is taken."""
        secret = _PREFIX + secrets.token_hex(24)
        key, digest = Key(name, role, time.time(), secret[-4:]), _digest(secret)
        ops = [("HSET", _KEYS, digest, encode(key)), Members.adding(EVERY_BOT, key.person.id, role)]
        named = await self._redis.call("name_key", name, digest, encode_ops(ops), script=_SCRIPT)
        return secret if named else None

    async def find(self, secret: str) -> Key | None:
        text = await self._redis.execute("HGET", _KEYS, _digest(secret))
        return decode(Key, text) if text else None

    async def listed(self) -> list[Key]:
        texts = await self._redis.execute("HVALS", _KEYS)
        return sorted((decode(Key, text) for text in texts), key=lambda key: key.name)

    async def revoke(self, name: str) -> bool:
        """Whether there was such a key. Its runs lose their role, and its streams close."""
        digest = await self._redis.execute("HGET", "by:key-names", name)
        if digest:
            ops = [("HDEL", _KEYS, digest), Members.removing(EVERY_BOT, f"api:{name}"), _ANNOUNCE]
            await self._redis.call("unname_key", name, digest, encode_ops(ops), script=_SCRIPT)
        return bool(digest)


class Logins:
    """A link holds a short-lived code, which a browser exchanges for a login."""

    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def link(self, url: str) -> str:
        return f"{url.rstrip('/')}/login?code={await self._issue(_LINKS, LINK_SECONDS)}"

    async def log_in(self, code: str) -> str | None:
        """The new login's secret. None for a code that is wrong or too old."""
        if not await self._holds(_LINKS, code):
            return None
        return await self._issue(_LOGINS, LOGIN_SECONDS)

    async def valid(self, login: str) -> bool:
        return await self._holds(_LOGINS, login)

    async def log_out(self, login: str) -> None:
        await self._redis.apply([("ZREM", _LOGINS, _digest(login)), _ANNOUNCE])

    async def end_all(self) -> None:
        await self._redis.apply([("DEL", _LINKS, _LOGINS), _ANNOUNCE])

    async def url(self) -> str | None:
        """Where the gateway that started last serves the console."""
        url: str | None = await self._redis.execute("GET", _URL)
        return url

    async def keep_url(self, url: str) -> None:
        await self._redis.execute("SET", _URL, url)

    async def _issue(self, index: str, seconds: float) -> str:
        secret, now = secrets.token_hex(16), time.time()
        adding = ("ZADD", index, now + seconds, _digest(secret))
        await self._redis.apply([adding, ("ZREMRANGEBYSCORE", index, 0, now)])
        return secret

    async def _holds(self, index: str, secret: str) -> bool:
        return float(await self._redis.execute("ZSCORE", index, _digest(secret)) or 0) > time.time()
