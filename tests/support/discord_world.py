"""What the Discord emulator holds: one server, its channels, people and messages."""

import time
from collections import defaultdict
from datetime import UTC, datetime

BOT, USER, SERVER = 100, 200, 300
DESK, GENERAL, FORUM = 400, 401, 402
BOT_ROLE, STAFF = 500, 501
TEXT_CHANNEL, DIRECT_CHANNEL, THREAD, FORUM_CHANNEL = 0, 1, 11, 15
BOT_PERMISSIONS = sum(1 << bit for bit in (10, 11, 14, 15, 16, 35, 38))


class Refused(Exception):
    def __init__(self, status, code, text="refused"):
        self.status, self.code, self.text = status, code, text


def now():
    return datetime.now(UTC).isoformat()


def user_of(user, bot=False):
    name = "helper" if user == BOT else f"user{user}"
    bot = bot or user == BOT
    return {"id": str(user), "username": name, "discriminator": "0", "avatar": None, "bot": bot}


def text_of(message):
    return message.get("content") or "".join(e["description"] for e in message.get("embeds", ()))


def check_message(body, files=()):
    """Discord's limits on what a bot sends."""
    content, embeds = body.get("content") or "", body.get("embeds") or []
    rows = [row["components"] for row in body.get("components") or ()]
    buttons = [button for row in rows for button in row]
    if not (content.strip() or embeds or files):
        raise Refused(400, 50006, "Cannot send an empty message")
    if any(len(data) > 10 * 2**20 for _, data in files):
        raise Refused(413, 40005, "Request entity too large")
    if (
        len(content.encode("utf-16-le")) > 2 * 2000
        or len(str(body.get("nonce", ""))) > 25
        or any(len(embed["description"]) > 4096 for embed in embeds)
        or any(len(row) > 5 for row in rows)
        or any(len(b["label"]) > 80 or not 0 < len(b["custom_id"]) <= 100 for b in buttons)
        or len({button["custom_id"] for button in buttons}) < len(buttons)
    ):
        raise Refused(400, 50035, "Invalid Form Body")


class World:
    def __init__(self, emit):
        self._emit = emit
        self._last_id = 0
        self.permissions = BOT_PERMISSIONS
        self.roles = defaultdict(list, {BOT: [BOT_ROLE]})
        """The role ids of each user."""
        self.channels = {}
        self.history = defaultdict(dict)
        self._direct = {}
        for id, kind, name in (
            (DESK, TEXT_CHANNEL, "desk"),
            (GENERAL, TEXT_CHANNEL, "general"),
            (FORUM, FORUM_CHANNEL, "forum"),
        ):
            self.add_channel(id, kind, name)

    def new_id(self):
        self._last_id = max(self._last_id + 1, int(time.time() * 1000 - 1420070400000) << 22)
        return self._last_id

    def add_channel(self, id, kind=TEXT_CHANNEL, name="channel", **more):
        self.channels[id] = {
            "id": str(id),
            "type": kind,
            "name": name,
            "guild_id": str(SERVER),
            "position": 0,
            "permission_overwrites": [],
            "last_message_id": None,
            **more,
        }
        return self.channels[id]

    def channel_id(self, chat):
        """Of a channel given by its id, or of a direct chat given as "@200"."""
        if not str(chat).startswith("@"):
            return int(chat)
        if chat not in self._direct:
            self._direct[chat] = id = self.new_id()
            recipients = [user_of(int(chat[1:]))]
            self.channels[id] = {"id": str(id), "type": DIRECT_CHANNEL, "recipients": recipients}
        return self._direct[chat]

    def add_thread(self, id, parent, name, owner):
        state = {"archived": False, "auto_archive_duration": 1440, "archive_timestamp": now()}
        counts = {"message_count": 0, "member_count": 1}
        ids = {"parent_id": str(parent), "owner_id": str(owner)}
        thread = self.add_channel(id, THREAD, name, thread_metadata=state, **ids, **counts)
        self._emit("THREAD_CREATE", {**thread, "newly_created": True})
        return thread

    def threads(self, parent=None, archived=False):
        return [
            channel
            for channel in self.channels.values()
            if channel["type"] == THREAD
            and channel["thread_metadata"]["archived"] == archived
            and parent in (None, int(channel["parent_id"]))
        ]

    def is_archived(self, channel):
        return self.channels[channel].get("thread_metadata", {}).get("archived", False)

    def set_archived(self, thread, archived):
        self.channels[thread]["thread_metadata"]["archived"] = archived
        self._emit("THREAD_UPDATE", self.channels[thread])

    def member(self, user):
        roles = [str(role) for role in self.roles[user]]
        return {"user": user_of(user), "roles": roles, "flags": 0, "permissions": "0"}

    def origin(self, channel, user):
        """What a live event says about its server. History has none of it."""
        if self.channels[channel]["type"] == DIRECT_CHANNEL:
            return {}
        return {"guild_id": str(SERVER), "member": self.member(user)}

    def add_message(self, channel, author, content, id=None, **more):
        if self.is_archived(channel):
            self.set_archived(channel, False)
        id = id or self.new_id()
        self.history[channel][id] = message = {
            "id": str(id),
            "channel_id": str(channel),
            "type": 0,
            "author": author,
            "content": content,
            "timestamp": now(),
            **{key: [] for key in ("mentions", "mention_roles", "attachments", "embeds")},
            **more,
        }
        self.channels[channel]["last_message_id"] = str(id)
        self._emit("MESSAGE_CREATE", {**message, **self.origin(channel, int(author["id"]))})
        return message

    def server(self):
        own = {"managed": True, "tags": {"bot_id": str(BOT)}, "permissions": str(self.permissions)}
        return {
            "id": str(SERVER),
            "name": "server",
            "unavailable": False,
            "member_count": 2,
            "channels": [
                c for c in self.channels.values() if c["type"] in (TEXT_CHANNEL, FORUM_CHANNEL)
            ],
            "threads": self.threads(),
            "members": [self.member(BOT)],
            "roles": [
                {"id": str(SERVER), "name": "@everyone", "permissions": "0"},
                {"id": str(BOT_ROLE), "name": "helper", **own},
                {"id": str(STAFF), "name": "staff", "permissions": "0"},
            ],
        }
