"""Bot definitions and skills, read from disk."""
