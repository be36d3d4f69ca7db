"""Breaks a running Botyard in every way at once, and checks from outside that it kept its word."""
