"""Providers under the real loop, with messages from Telegram."""

import json

import pytest

from tests.support.anthropic_model import blocks
from tests.support.crm import crm_server, effects, offer
from tests.support.model import call, calls, fail, say
from tests.support.waiting import until

FALLBACK = "[[model.fallback]]"


async def chat(telegram, text):
    count = len(telegram.texts())
    telegram.say(text)
    return (await telegram.replies(count + 1))[-1]


async def test_a_session_changes_model_midway(anthropic, responses, model, telegram, yard):
    servers = {"claude": anthropic, "gpt": responses, "other": model}
    yard.bot(anthropic.toml, telegram.toml())
    project = (await yard.serve()).project

    async def switch_to(server):
        yard.bot(server.toml, telegram.toml())
        await until(lambda: project.bot("helper").settings.model.base_url == server.url)

    for name, server in servers.items():
        await switch_to(server)
        server.script(calls(("discover_tools", {}), thought=f"{name} muses"), say(f"{name} did"))
        assert await chat(telegram, f"over to {name}") == f"{name} did"
    for name, server in servers.items():
        await switch_to(server)
        assert "echo: once more" in await chat(telegram, "once more")
        body = json.dumps(server.requests[-1])
        assert [each for each in servers if f"{each} did" in body] == list(servers)
        assert [each for each in servers if f"{each} muses" in body] == [name]
        assert (len(server.tool_results(server.requests[-1])), server.rejected) == (3, [])


@pytest.mark.parametrize(
    "trouble", [fail(529, "Overloaded"), fail(400, "Your credit balance is too low")]
)
async def test_the_fallback_takes_over_within_a_run(anthropic, model, telegram, yard, trouble):
    yard.bot(anthropic.toml, model.table(FALLBACK), telegram.toml())
    anthropic.script(calls(("discover_tools", {}), thought="private musing"))
    anthropic.respond = lambda body: trouble
    model.script(say("From the fallback."))
    await yard.serve()
    assert await chat(telegram, "hello") == "From the fallback."
    assert (anthropic.count, len(model.tool_results(model.requests[0]))) == (2, 1)
    assert "private musing" not in json.dumps(model.requests)


async def test_discovery_keeps_anthropics_cached_prefix(anthropic, telegram, yard, tmp_path):
    yard.bot(anthropic.toml, telegram.toml(), servers={"crm": crm_server(tmp_path / "crm")})
    anthropic.script(
        calls(("discover_tools", {"names": ["crm__lookup"]}), thought="I need a tool."),
        call("crm__lookup", name="Ada"),
        say("Ada is a gold customer."),
    )
    await yard.serve()
    assert await chat(telegram, "Who is Ada?") == "Ada is a gold customer."
    await chat(telegram, "Thanks.")
    last = anthropic.requests[-1]
    assert [tool["name"] for tool in last["tools"] if tool.get("defer_loading")] == ["crm__lookup"]
    assert "gold customer since 2019" in anthropic.tool_results(last)[1]
    assert [block["thinking"] for block in blocks(last, "thinking")] == ["I need a tool."]
    assert (anthropic.cache_hits, anthropic.rejected) == ([0, 1, 3, 5], [])


async def test_arguments_are_checked_against_the_original_schema(model, telegram, yard, tmp_path):
    ways = [{"properties": {key: {"type": "string"}}, "required": [key]} for key in ("id", "name")]
    offer(tmp_path, [{"name": "close", "inputSchema": {"type": "object", "anyOf": ways}}])
    tools = '[tools]\nbase = ["crm__close"]\nauto = ["crm__close"]'
    yard.bot(model.toml, telegram.toml(), tools, servers={"crm": crm_server(tmp_path)})
    model.script(call("crm__close"), call("crm__close", name="Ada"), say("Closed."))
    await yard.serve()
    telegram.say("Close it.")
    await until(lambda: any("Closed." in text for text in telegram.texts()))
    assert (effects(tmp_path), model.rejected) == ([{"tool": "close", "args": {"name": "Ada"}}], [])


async def test_a_bot_with_no_model_starts_and_says_what_to_set(telegram, yard):
    yard.bot(telegram.toml(admins=[1001]))
    await yard.serve()
    assert "BOTYARD_MODEL=local" in await chat(telegram, "hello")
