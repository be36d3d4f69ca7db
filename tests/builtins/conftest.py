import pytest

from botyard.events import CallEnded
from tests.support.helper import ANN
from tests.support.model import call, say
from tests.support.waiting import until


@pytest.fixture
def use(helper):
    """Has the model call a tool for someone, and returns the call's record."""

    async def use(tool, /, user=ANN, chat=None, **args):
        await helper.ask("go on", call(tool, **args), say("Done."), user=user, chat=chat)
        return (await helper.facts(CallEnded, chat or user))[-1]

    return use


@pytest.fixture
def command(helper):
    """Sends a chat command, and returns the new message that holds `expected`."""

    async def command(text, expected, user=ANN, chat=None):
        def answers():
            return [one for one in helper.telegram.texts(chat or user) if expected in one]

        before = len(answers())
        helper.telegram.say(text, user, chat)
        return (await until(lambda: answers()[before:], what=expected))[0]

    return command


@pytest.fixture
def holding(store):
    """The keys whose name or value holds a text."""
    reads = {
        "string": ("GET",),
        "hash": ("HGETALL",),
        "list": ("LRANGE", 0, -1),
        "set": ("SMEMBERS",),
        "zset": ("ZRANGE", 0, -1),
        "stream": ("XRANGE", "-", "+"),
    }

    async def holding(text):
        execute, found = store.connection.execute, []
        for key in await execute("KEYS", "*"):
            if read := reads.get(await execute("TYPE", key)):
                value = await execute(read[0], key, *read[1:], raw=True)
                found += [key] if text in f"{key} {value}" else []
        return found

    return holding
