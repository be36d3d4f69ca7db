"""Copying facts to SQL, archiving sessions and waking them."""

import asyncio
import time

import pytest

from botyard.errors import ConfigError
from botyard.facts import Compacted, RuntimeNote
from botyard.gateway.health import findings, is_green
from botyard.messages import Chat, Message, Person
from botyard.privacy.retention import expire
from botyard.runtime import plugins
from botyard.store.history.database import DatabaseDown
from botyard.store.opening import open_store
from botyard.store.redis import keys
from tests.support.helper import ANN, BOB, GROUP
from tests.support.model import call, say
from tests.support.waiting import until

SOON = 'archive_after = "1s"'
TASK = call("add_task", text="buy walrus food")


async def facts_of(store, session):
    return [numbered async for numbered in store.journal.read(session.id, page=3)]


async def test_every_fact_and_its_views_reach_sql_unasked(helper, store, rows):
    await helper.serve(servers={})
    ended = await helper.ask("note this\0", TASK, say("Noted."))
    session = await helper.idle()

    async def copied():
        return await rows("SELECT copied FROM sessions") == [(session.length,)]

    await until(copied)
    stored = await store.connection.execute("XRANGE", keys.journal(session.id), "-", "+")
    assert await rows("SELECT body FROM facts ORDER BY number") == [(f[1],) for _, f in stored]
    ann = f"telegram:{ANN}"
    assert await rows("SELECT id, person, state FROM runs") == [(ended.run, ann, "done")]
    assert await rows("SELECT tool, status, person FROM calls") == [("add_task", "done", ann)]
    said = await rows("SELECT person, text FROM messages ORDER BY number")
    assert said == [(ann, "note this"), ("", "Noted.")]
    assert await rows("SELECT person, name != '' FROM members") == [(ann, True)]


async def test_a_crowd_is_copied_when_its_turns_are_over_or_when_someone_reads(store, rows):
    async def copied():
        return {chat for (chat,) in await rows("SELECT chat FROM sessions")}

    ann, note = Person(f"telegram:{ANN}"), RuntimeNote(text="a fact")
    messages = (Message(str(n), ann, "hi") for n in range(200))
    await asyncio.gather(*(store.inbox.accept(Chat("b", "c", m.id), m) for m in messages))
    over, far_behind, at_work = await store.queue.claim("worker", 3)
    await over.commit([note], taken=list(over.inbox))
    await over.release()
    await far_behind.commit([note] * 50)
    await at_work.commit([note])

    await store.history.database.open()
    assert not await store.history.copy(at_leisure=True)
    assert await copied() == {over.session.chat.id, far_behind.session.chat.id}
    await store.history.copy(at_leisure=True)  # Fewer than 200 are left.
    assert len(await copied()) == 200

    messages = (Message(str(n), ann, "hi") for n in range(200, 500))
    await asyncio.gather(*(store.inbox.accept(Chat("b", "c", m.id), m) for m in messages))
    await store.history.catch_up()
    assert len(await copied()) == 500


async def test_an_idle_session_leaves_redis_reads_the_same_and_wakes(helper, store, archived):
    await helper.serve(top=SOON, servers={})
    ended = await helper.ask("my name is Ann", TASK, say("Noted."))
    session = await helper.idle()
    facts, audit = await facts_of(store, session), await helper.audit()
    record = await store.journal.run(ended.run)

    await archived()

    for key in await store.connection.execute("KEYS", "*"):
        if not key.startswith((keys.seen(""), keys.chat(""))):
            dump = await store.connection.execute("DUMP", key, raw=True) or b""
            assert session.id not in key and session.id.encode() not in dump, key
    indexes = (keys.RUNS, keys.CALLS, keys.CALL_PLACES, keys.run_spend(ended.run))
    assert await store.connection.execute("EXISTS", *indexes) == 0
    assert (await helper.session()).length == session.length
    assert await facts_of(store, session) == facts == await store.journal.wait(session.id, 0, 1)
    assert [numbered async for numbered in store.journal.read_back(session.id)] == facts[::-1]
    assert (await store.journal.run(ended.run), await helper.audit()) == (record, audit)
    for listing in (
        store.sessions.latest(),
        store.sessions.of_room(session.room),
        store.sessions.of_person("helper", f"telegram:{ANN}"),
    ):
        assert [one.id async for one in listing] == [session.id]

    assert (await helper.ask("who am I?")).state == "done"
    assert "my name is Ann" in str(helper.model.requests[-1])
    assert (await archived()).id == session.id
    assert (await facts_of(store, session))[: len(facts)] == facts


async def test_the_summarised_past_of_a_busy_session_leaves_redis(helper, store):
    await helper.serve("[compaction]\nmax_tokens = 1000\nprotect_last = 2", servers={})
    for n in range(6):
        await helper.ask(f"part {n} " + "word " * 300)
    session, summary = await helper.idle(), (await helper.facts(Compacted))[-1]

    async def trimmed():
        left = await store.connection.execute("XLEN", keys.journal(session.id))
        return left == session.length - summary.replay_from + 1

    await until(trimmed)
    assert summary.replay_from > 1
    assert [n for n, _ in await facts_of(store, session)] == [*range(1, session.length + 1)]


async def test_a_run_that_waits_stays_and_a_decision_wakes_a_proposal(helper, store, archived):
    await helper.serve(top=SOON)
    helper.model.script(call("crm__refund", order="A1", amount=5))
    helper.telegram.say("refund")
    await helper.telegram.sees("Approval needed")
    await helper.ask("hi", user=BOB)
    await archived(BOB)
    assert await store.sessions.live((await helper.session()).id)

    await helper.ask("never mind")  # The request stays as a proposal.
    await archived()
    await helper.telegram.press("Approve", user=1900, chat=1900)

    await helper.ended(2)
    assert (len(helper.effects), await helper.statuses()) == (1, [("crm__refund", "done")])


async def test_while_sql_is_down_live_sessions_go_on_and_others_wait(
    helper, store, archived, monkeypatch
):
    await helper.serve(top=SOON, servers={})
    await helper.ask("my name is Ann")
    await archived()

    def refuse():
        raise ConnectionRefusedError

    with monkeypatch.context() as patch:
        patch.setattr(store.history.database, "_connect", refuse)
        helper.telegram.say("who am I?")
        helper.telegram.say("hi", BOB)
        await helper.telegram.sees("echo: hi", BOB)
        await asyncio.sleep(2)
        assert await store.sessions.current(Chat("helper", "telegram", str(BOB)), live=True)
        assert len(helper.telegram.texts()) == 1
        health = await findings(helper.project, store, plugins())
        [database] = [one for one in health if one.part == "database"]
        assert "ConnectionRefusedError; archived sessions that wait for it: 1" in database.detail
        assert not is_green(health)
        helper.telegram.say("/status")
        await helper.telegram.sees("history cannot be read right now")
        with pytest.raises(DatabaseDown):
            await helper.session()
        helper.telegram.say("/new")
        await helper.telegram.sees("Started a new session.")

    await helper.telegram.sees("echo: who am I?")
    assert "my name is Ann" in str(helper.model.requests[-1])


@pytest.mark.slow
async def test_erasure_reaches_archived_sessions(helper, store, archived, command, rows):
    await helper.serve(top=SOON, servers={})
    await helper.ask("my secret walrus", say("ok"))
    await helper.ask("the walrus is mine", say("ok"), chat=GROUP)
    await helper.ask("I am Bob", user=BOB, chat=GROUP)
    private, _ = await archived(), await archived(GROUP)

    await command("/erase confirm", "is erased")

    assert [row for row in await rows("SELECT body FROM facts") if "walrus" in row[0]] == []
    files = [file for file in helper.yard.home.rglob("*") if file.is_file()]
    searching = await asyncio.create_subprocess_exec("grep", "-l", "walrus", *files)
    assert await searching.wait() == 1  # Reading them here would drop SQLite's locks.
    assert await rows("SELECT person FROM members") == [(f"telegram:{BOB}",)]
    assert await store.sessions.get(private.id) is None
    await helper.ask("who spoke?", user=BOB, chat=GROUP)
    assert "I am Bob" in str(helper.model.requests[-1])


async def test_retention_reaches_archived_sessions(helper, store, archived, rows):
    await helper.serve(top=SOON + '\nretention = "30d"\naudit_retention = "90d"', servers={})
    await helper.ask("my secret walrus", TASK, say("Noted."))
    session = await archived()

    async def after(days):
        await expire(store, helper.project.bots["helper"], time.time() + days * 86_400)
        await store.history.catch_up()
        return [body for (body,) in await rows("SELECT body FROM facts")]

    async def has_left():
        return not await store.sessions.live(session.id)

    assert len(await after(29)) == session.length and await has_left()
    [line] = await after(31)
    assert "add_task" in line and "walrus" not in line
    await until(has_left)
    assert (await after(89), await after(91)) == ([line], [])
    assert await rows("SELECT id FROM sessions") == []


async def test_a_copy_is_harmless_twice_and_mends_what_either_side_lost(helper, store, rows):
    await helper.serve(servers={})
    await helper.ask("one", TASK, say("ok"))
    session, redis = await helper.idle(), store.connection
    await store.history.catch_up()
    tables = ("facts", "runs", "calls", "members")
    before = [await rows(f"SELECT * FROM {table} ORDER BY 1, 2") for table in tables]

    for copied, damage in (
        (0, "SELECT 1"),  # The copier died before its mark.
        (
            session.length,
            "UPDATE sessions SET fields = REPLACE(fields, 'created', 'epoch\": \"x\", \"created')",
        ),
        (0, "UPDATE facts SET body = 'from before a repair' WHERE number = 3"),
    ):
        await store.history.database.write(lambda db, damage=damage: db.exec_driver_sql(damage))
        await redis.execute("HSET", keys.session(session.id), "copied", copied)
        await redis.execute("SADD", keys.UNCOPIED, session.id)
        await store.history.catch_up()
        assert [await rows(f"SELECT * FROM {table} ORDER BY 1, 2") for table in tables] == before


async def test_only_the_database_that_holds_the_history_is_accepted(helper, store, archived):
    await helper.serve(top=SOON, servers={})
    await helper.ask("hi")
    await archived()
    home, url = helper.yard.home, store.connection.url

    with pytest.raises(ConfigError, match="set BOTYARD_DATABASE_URL"):
        await open_store(home, url).__aenter__()
    async with open_store(home, url, {"BOTYARD_DATABASE_URL": "sqlite:///other.db"}) as other:
        with pytest.raises(ConfigError, match="not the database that holds"):
            await other.history.catch_up()
    with pytest.raises(ConfigError, match="write it like postgresql"):
        await open_store(home, url, {"BOTYARD_DATABASE_URL": "mysql://x"}).__aenter__()
