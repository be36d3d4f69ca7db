"""Plays the loop's part towards one model."""

import pytest

from botyard.models.protocol import (
    AssistantMessage,
    Image,
    ModelError,
    Request,
    ToolMessage,
    ToolSpec,
    UserMessage,
)

HI = UserMessage("hi")
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("weather", "The weather in a city.", CITY)
PICTURE = Image("image/png", b"pixels")


async def ask(model, *messages, tools=(WEATHER,), system="Be brief.", on_text=lambda text: None):
    return await model.complete(Request(system, messages or [HI], tools, 100), on_text)


async def failure(model, *messages, **options):
    with pytest.raises(ModelError) as caught:
        await ask(model, *messages, **options)
    return caught.value


def answered(reply, text="sunny", **more):
    """A reply as history, with a result for each of its calls."""
    results = [ToolMessage(call.wire_id, text, **more) for call in reply.calls]
    return [AssistantMessage(reply.text, reply.calls, reply.opaque), *results]
