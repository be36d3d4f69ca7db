"""Botyard runs AI bots. Only `botyard.extend` is public Python; the rest may change."""
