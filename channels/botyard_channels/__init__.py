"""The channels that ship with Botyard, found through the `botyard.channels` entry points."""
