"""The tables of bot.toml that set up built-in tools."""

from botyard.bots.table import Table


class BuiltinSettings(Table):
    pass
