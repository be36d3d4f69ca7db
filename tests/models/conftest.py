import contextlib

import pytest

from botyard.bots.model_settings import ModelSettings
from botyard.models.providers import open_models
from tests.support.anthropic_model import ScriptedAnthropic
from tests.support.responses_model import ScriptedResponses


@pytest.fixture
async def anthropic():
    async with ScriptedAnthropic() as server:
        yield server


@pytest.fixture
async def responses():
    async with ScriptedResponses() as server:
        yield server


@pytest.fixture
async def connect(tmp_path):
    """Opens the model that a scripted server plays, with changed settings."""
    async with contextlib.AsyncExitStack() as stack:

        def opened(server=None, env=None, **changes):
            settings = ModelSettings(**(server.settings if server else {}) | changes)
            [model] = open_models(settings, env or {}, tmp_path / ".botyard")
            stack.push_async_callback(model.close)
            return model

        yield opened
