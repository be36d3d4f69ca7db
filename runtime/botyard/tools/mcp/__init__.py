"""Tools from MCP servers. Only `server` may be imported cheaply: the rest load the SDK."""
