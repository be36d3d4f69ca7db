"""Every Redis key and Lua script, and the embedded server."""
