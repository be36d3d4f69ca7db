"""Botyard's public Python surface, for hooks and channels. Every other module may change.

Hooks: docs/governance.md. Channels: docs/adding-a-channel.md.
"""

from botyard.bots.channel_settings import ChannelSettings
from botyard.chat import Button, Chat, Outgoing, Person
from botyard.gateway.channel import (
    Answer,
    Channel,
    Check,
    Host,
    Incoming,
    IncomingFile,
    Misconfigured,
    Pace,
    Plugin,
    Previews,
    TryLater,
    Undeliverable,
)
from botyard.tools.hooks import Refuse, ToolCall

__all__ = [
    "Answer",
    "Button",
    "Channel",
    "ChannelSettings",
    "Chat",
    "Check",
    "Host",
    "Incoming",
    "IncomingFile",
    "Misconfigured",
    "Outgoing",
    "Pace",
    "Person",
    "Plugin",
    "Previews",
    "Refuse",
    "ToolCall",
    "TryLater",
    "Undeliverable",
]
