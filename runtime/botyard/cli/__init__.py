"""The commands: the only place where parts are put together."""
