"""The console and the API."""

from botyard.bots.channel_settings import ChannelSettings
from botyard.gateway.channel import Plugin

plugin = Plugin(settings=ChannelSettings)
api_plugin = plugin
