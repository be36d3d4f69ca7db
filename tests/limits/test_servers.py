"""`botyard run`, under a cap on memory, meets MCP servers that send far too much."""

import contextlib
import json
import resource
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from botyard.tools.mcp import bounds
from tests.limits.test_endless import start_capped
from tests.support import lavish_server
from tests.support.listening import listening
from tests.support.model import call, say
from tests.support.waiting import until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux"),
]
SPARE_BYTES = 600_000_000
SECONDS = "[tools]\ntimeout = 20"
VALUES = "more than 2,000,000 values"


def local(*args):
    return {"command": sys.executable, "args": ["-I", lavish_server.__file__, "stdio", *args]}


@contextlib.asynccontextmanager
async def entry_for(way):
    if way == "stdio":
        yield local()
    else:
        async with listening(sys.executable, "-I", lavish_server.__file__, way) as url:
            yield {"type": "http", "url": url}


@pytest.mark.parametrize(
    ("way", "cases"),
    [
        (
            "stdio",
            {
                "values_in_text": "The result is 29999974 bytes",
                "blocks": "The result is 400050 bytes",
                "endless": "more than 64 MiB",
                "values": VALUES,
                "deep": "nested too deeply",
            },
        ),
        (
            "json",
            {
                "most_values": "The result is 3960011 bytes",
                "endless": "more than 64 MiB",
                "values": VALUES,
            },
        ),
        (
            "events",
            {
                "endless": "exceeded the 67108864 byte limit",
                "values": VALUES,
            },
        ),
    ],
    ids=["stdio", "json", "events"],
)
async def test_a_huge_message_costs_only_its_own_call(helper, way, cases):
    async with entry_for(way) as entry:
        await start_capped(helper, SECONDS, servers={"s": entry}, spare=SPARE_BYTES)
        for tool, words in (cases | {"fine": "fine"}).items():
            await helper.ask("go", call(f"s__{tool}"), say("Sorry."))
            assert words in helper.results[-1], tool


async def test_a_list_of_tools_that_is_far_too_long_is_refused(helper):
    service = await start_capped(helper)
    servers = {name: local(name) for name in ("many", "pages")}
    helper.yard.write("bots/helper/mcp.json", json.dumps({"mcpServers": servers}))
    for name in servers:
        words = f'"{name}": its list of tools has over 20,000 tools or 64 MiB'
        await until(lambda words=words: words in service.log)
    assert (await helper.ask("still there?", say("Yes."))).state == "done"


def marks(value):
    """How many commas and opening brackets the JSON of a value has outside its strings."""
    if not isinstance(value, list | dict):
        return 0
    return max(1, len(value)) + sum(
        map(marks, value.values() if isinstance(value, dict) else value)
    )


TEXTS = st.text('\\",[{a', max_size=5)
JSON = st.recursive(TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner))


@given(JSON, st.integers(1, 5))
def test_values_are_counted_alike_wherever_a_message_is_cut(value, size):
    data = json.dumps(value).encode()
    for most, is_over in ((marks(value), False), (marks(value) - 1, True)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(bounds, "MOST_VALUES", most)
            count = bounds.ValueCount()
            pieces = (data[at : at + size] for at in range(0, len(data), size))
            assert any(map(count.overflows, pieces)) == is_over
