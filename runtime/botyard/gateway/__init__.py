"""Connects channels to the store: intake, chat commands and delivery."""
