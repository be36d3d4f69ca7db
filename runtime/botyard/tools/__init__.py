"""What a bot can do, who may do it, and the one path that every call takes."""
