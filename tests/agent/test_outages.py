"""Waiting out a model that is down or limited, and a server that is starting."""

import asyncio
import shlex
import time
from types import SimpleNamespace

import pytest

from botyard import Runtime
from botyard.agent import model_call
from botyard.agent.provider_gate import ProviderGate
from botyard.facts import RunMoved, RunStarted
from botyard.gateway import failing
from botyard.store.redis import keys
from botyard.store.redis.providers import Admitted
from botyard.tools import toolbox
from botyard.tools.spelling import wire_name
from tests.support.crm import crm_server
from tests.support.helper import ADMIN, ANN, BOB
from tests.support.model import call, fail, hang, say
from tests.support.waiting import until

NO_RETRY = "[limits]\nmodel_retries = 0\n"
DELAYED = "Your answer is delayed"


class Provider:
    """Answers 503 until it is `up`, and notes when each request came."""

    def __init__(self, model):
        self.up, self.times, self._echo = False, [], model.respond
        model.respond = self._respond

    def _respond(self, body):
        self.times.append(time.monotonic())
        return self._echo(body) if self.up else fail(503)


@pytest.mark.slow
async def test_health_counts_a_wait_from_its_own_start(helper, store, monkeypatch):
    Provider(helper.model)
    await helper.serve(NO_RETRY)
    helper.model.script(call("crm__slow_read", seconds=1))
    helper.telegram.say("hi")
    await helper.telegram.sees(DELAYED)
    began = (await helper.facts(RunMoved))[-1].at
    monkeypatch.setattr(failing, "clock", SimpleNamespace(now=lambda: began + 30))

    trouble, _ = await failing.of_runs(store, "helper")

    assert trouble == "the model is not available; a run has waited 30 s"


async def test_a_chat_is_told_once_and_answered_when_the_model_is_back(helper, command, store):
    provider = Provider(helper.model)
    await helper.serve(NO_RETRY, servers={})
    helper.telegram.say("hi")
    await helper.telegram.sees(DELAYED)
    await helper.telegram.sees("runs are waiting for the model", ADMIN)
    assert "Waiting for the model" in await command("/status", "Session")
    helper.telegram.say("are you there?")
    await until(lambda: helper.model.last_user(helper.model.requests[-1]).startswith("are you"))
    assert (await helper.idle()).state == "waiting"  # No worker holds it.

    provider.up = True

    assert (await helper.ended()).state == "done"
    await helper.telegram.sees("echo: are you there?")
    assert sum(DELAYED in text for text in helper.telegram.texts()) == 1
    assert [move.state for move in await helper.facts(RunMoved)] == ["waiting", "running"]


async def test_a_wait_ends_with_stop_or_at_the_limit(helper):
    Provider(helper.model)
    await helper.serve(NO_RETRY + 'outage = "2s"', servers={})
    for user in (ANN, BOB):
        helper.telegram.say("hi", user)
    await helper.telegram.sees(DELAYED)
    helper.telegram.say("/stop")

    stopped, overdue = await helper.ended(), await helper.ended(chat=BOB)

    assert (stopped.state, overdue.state, overdue.reason) == ("cancelled", "failed", "model")
    await helper.telegram.sees("I could not reach the model", BOB)


async def test_a_program_and_its_delegated_work_fail_promptly(yard, model):
    Provider(model)
    model.script(call("delegate", bot="helper", task="look"))
    yard.bot('delegates = ["helper"]', model.toml, NO_RETRY)
    model.respond = lambda body: (
        say("Asked.") if model.tool_results(body) and "ended" not in str(body) else fail(503)
    )
    async with Runtime.open(yard.root, env=yard.environment()) as runtime:
        run = await runtime.ask("helper", "hi", timeout=30)
    assert (run.state, run.reason) == ("failed", "model")


async def test_a_stated_wait_holds_every_worker_and_a_fallback_is_used(helper):
    helper.model.script(fail(429, headers={"Retry-After": "300"}))
    await helper.serve(servers={})
    second = (await helper.yard.serve(gateway=False)).project
    helper.telegram.say("hi")
    await helper.telegram.sees(DELAYED)
    await asyncio.sleep(1.1)  # Workers trust good news for a second.
    helper.telegram.say("hi", BOB)
    await helper.telegram.sees(DELAYED, BOB)
    assert helper.model.count == 1

    await helper.redefine(helper.model.table("[[model.fallback]]", name="other"), servers={})
    await until(lambda: second.bots["helper"].settings.model.fallback)

    assert (await helper.ask("hi", user=ADMIN)).state == "done"
    assert [request["model"] for request in helper.model.requests].count("scripted") == 1


async def test_cut_streams_count_against_the_runs_time(helper):
    helper.model.respond = lambda _: say("a b", chunks=2, chunk_delay=0.5, ending="cut")
    await helper.serve("[limits]\nseconds = 2", servers={})

    ended = await helper.ask("hi")

    began = (await helper.facts(RunStarted))[0]
    assert (ended.state, ended.reason, helper.model.count) == ("stopped", "seconds", 2)
    assert ended.at - began.at < 4


async def test_a_model_that_hangs_or_hides_behind_a_page_is_waited_for(helper, monkeypatch):
    monkeypatch.setattr(model_call, "_SILENT_SECONDS", 1)
    await helper.serve(model="timeout = 1", servers={})
    await helper.ask("hi")

    ended = await helper.ask("hi", hang(), fail(404, "page not found"), say("Back."))

    assert (ended.state, helper.model.count) == ("done", 4)
    assert [move.waits_for for move in await helper.facts(RunMoved)] == ["model", None]


def crm_after(ready, helper):
    """An entry for mcp.json whose server starts only once the file `ready` exists."""
    crm = crm_server(helper.crm)
    start = shlex.join([crm["command"], *crm["args"]])
    script = f"until [ -e {ready} ]; do sleep 0.1; done; exec {start}"
    return {"command": "sh", "args": ["-c", script]}


async def test_a_job_and_a_call_wait_for_a_server_that_is_starting(helper, monkeypatch):
    monkeypatch.setattr(toolbox, "STARTING_SECONDS", 0.1)
    ready = helper.yard.root / "ready"
    job = '[[cron]]\nname = "j"\nevery = "1s"\ndeliver = "telegram:1002"\n'
    job += 'calls = [{ tool = "crm__echo", args = { text = "reported" } }]'
    await helper.serve(job, servers={"crm": crm_after(ready, helper)})

    assert (await helper.ask("hi")).state == "done"
    assert "crm are still starting" in str(helper.model.requests[-1])
    helper.model.script(call("crm__echo", text="called"), say("Done."))
    helper.telegram.say("echo")
    await helper.telegram.sees(f"{DELAYED}: the tools of crm are still starting")

    async def job_waits():
        sessions = (await helper.yard.store()).sessions.latest()
        return [s async for s in sessions if (s.chat.channel, s.state) == ("cron", "waiting")]

    await until(job_waits)
    ready.touch()

    assert ((await helper.ended(2)).state, helper.results) == ("done", ["called"])
    await helper.telegram.sees("reported", BOB)
    assert [text for text in helper.telegram.texts(ADMIN) if "fail" in text] == []


@pytest.mark.slow
async def test_a_call_waits_for_a_server_whose_name_no_provider_takes(helper, monkeypatch):
    monkeypatch.setattr(toolbox, "STARTING_SECONDS", 0.1)
    ready = helper.yard.root / "ready"
    await helper.serve(servers={"our.crm": crm_after(ready, helper)})

    helper.model.script(call(wire_name("our.crm__echo"), text="called"), say("Done."))
    helper.telegram.say("echo")
    await helper.telegram.sees(f"{DELAYED}: the tools of our.crm are still starting")
    ready.touch()

    assert ((await helper.ended()).state, helper.results) == ("done", ["called"])


@pytest.mark.slow
async def test_one_probe_at_a_time_and_a_killed_worker_loses_no_waiting_run(helper):
    provider, chats = Provider(helper.model), range(1, 41)
    helper.define(NO_RETRY, allow=["*"], servers={})
    service = helper.yard.start()
    for chat in chats:
        helper.telegram.say("hi", chat)
    for chat in chats:
        await helper.telegram.sees(DELAYED, chat)
    await asyncio.sleep(4)
    provider.times.clear()
    await asyncio.sleep(8)
    assert len(provider.times) <= 5
    await service.kill()
    helper.yard.start()

    provider.up = True

    for chat in chats:
        assert (await helper.telegram.replies(2, chat, seconds=60))[1].startswith("echo: hi")


@pytest.mark.slow
@pytest.mark.parametrize("headers", [{}, {"Retry-After": "1"}])
async def test_every_chat_is_answered_at_the_pace_that_a_provider_admits(helper, headers):
    admitted, chats = [], range(1, 151)

    def ten_a_second(body):
        if len(admitted) >= 10 and time.monotonic() - admitted[-10] < 1:
            return fail(429, headers=headers)
        admitted.append(time.monotonic())
        return say("ok", delay=0.3)

    helper.model.respond = ten_a_second
    await helper.serve(allow=["*"], servers={})
    await helper.yard.serve(gateway=False)
    for chat in chats:
        helper.telegram.say("hi", chat)

    for chat in chats:
        await helper.telegram.sees("ok", chat, seconds=120)
    assert helper.model.count < 2.5 * len(chats)  # The first burst, and few refusals after it.
    assert admitted[-1] - admitted[0] < 45


@pytest.mark.slow
async def test_runs_that_pile_up_behind_the_slowest_pace_are_answered_within_a_minute(
    helper, store
):
    """The model is back but for every tenth request, which must not keep the pace slow."""
    chats = range(1, 201)
    helper.model.respond = lambda _: say("ok") if helper.model.count % 10 else fail(503)
    await helper.serve(allow=["*"], servers={})
    await helper.ask("hi", fail(429))
    (key,) = await store.connection.execute("KEYS", keys.provider("*"))
    for _ in range(60):
        limit = (key.removeprefix(keys.provider("")), Admitted("go", time.time() + 1))
        store.providers.failed(*limit, limited=True, wait=0, problem="429")
        store.providers.answered(limit[0])
    assert float(await store.connection.execute("HGET", key, "gap")) == 10
    back = time.monotonic()

    for chat in chats:
        helper.telegram.say("hi", chat)

    await asyncio.sleep(3)
    assert helper.model.count <= 3
    for chat in chats:
        await helper.telegram.sees("ok", chat, seconds=60)
    assert time.monotonic() - back < 60


@pytest.mark.slow
async def test_a_job_waits_for_the_model_and_a_chat_goes_before_it_in_the_line(helper, store):
    provider = Provider(helper.model)
    job = '[[cron]]\nname = "j"\nevery = "1s"\ndeliver = "telegram:1002"\nprompt = "Report."'
    await helper.serve(NO_RETRY, job, servers={})

    async def job_waits():
        sessions = store.sessions.latest()
        return [s async for s in sessions if (s.chat.channel, s.state) == ("cron", "waiting")]

    (waiting,) = await until(job_waits)
    provider.up = True
    await helper.telegram.sees("Report.", BOB)
    assert (await store.sessions.get(waiting.id)).state == "done"

    gate, order = ProviderGate(store.providers, SimpleNamespace(account="p")), []
    store.providers.failed("p", Admitted("go", time.time()), limited=True, wait=0.3, problem="")

    async def enter(scheduled):
        await gate.enter(scheduled=scheduled, eager=True, patience=30)
        order.append(scheduled)

    await asyncio.gather(*map(enter, [True, True, False, False]))
    assert order == [False, False, True, True]
