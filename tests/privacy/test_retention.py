import asyncio
import json
import time

import pytest

from botyard.facts import CallEnded, UserMessageAdded
from botyard.privacy.retention import expire
from botyard.store.redis.outbox import Outbox
from tests.support.helper import ADMIN, ANN, BOB, GROUP
from tests.support.model import call, tool_names
from tests.support.waiting import until

DAY = 86_400
PERIODS = 'retention = "30d"\naudit_retention = "90d"'


@pytest.fixture
def later(helper, store):
    """Runs retention as if it were so many days after `since`, on two workers at once."""

    async def later(days, since=None):
        async def idle():
            return not any([session.busy async for session in store.sessions.latest()])

        await until(idle)
        now, bot = (since or time.time()) + days * DAY, helper.project.bots["helper"]
        await asyncio.gather(expire(store, bot, now), expire(store, bot, now))

    return later


async def test_an_old_session_leaves_audit_lines_and_then_nothing(
    helper, use, later, holding, store
):
    await helper.serve(top=PERIODS)
    await use("remember", text="likes otters")
    await use("crm__echo", text="walrus")
    session = (await helper.session()).id

    await later(29)
    assert await holding("walrus")

    await later(40)
    assert await holding("walrus") == []
    assert [line["args"] for line in await helper.audit()] == [{}, {}]

    await later(100)
    assert await helper.audit() == []
    lifetimes = {key: await store.connection.execute("TTL", key) for key in await holding(session)}
    assert [key for key, seconds in lifetimes.items() if seconds == -1] == []
    assert "otters" in (await use("recall", query="otters")).text


async def test_an_active_chat_loses_its_old_part_and_keeps_its_standing(
    helper, use, later, holding
):
    await helper.serve('[tools]\nuntrusted = ["crm__echo"]', top=PERIODS)
    await use("discover_tools", names=["crm__lookup"])
    await use("crm__echo", text="walrus")
    boundary = time.time()
    await helper.ask("otter")

    await later(30, since=boundary)

    ended = await helper.ask("and now?")
    request = helper.model.requests[-1]
    assert await holding("walrus") == []
    assert "otter" in json.dumps(request) and "walrus" not in json.dumps(request)
    assert "crm__lookup" in tool_names(request) and ended.untrusted
    assert [fact.args for fact in await helper.facts(CallEnded)] == [{}, {}]

    await later(40)
    assert await holding("otter") == [] and len(await helper.audit()) == 2


@pytest.mark.slow
async def test_a_run_that_waits_for_an_approval_is_left_whole(helper, later):
    await helper.serve(top=PERIODS, admins=(ANN,))
    await helper.ask("old")
    helper.model.script(call("crm__add_note", text="x"))
    helper.telegram.say("note it")
    await helper.telegram.sees("crm__add_note")

    await later(40)
    await helper.telegram.press("Approve")

    await helper.ended()
    assert helper.effects == [("add_note", {"text": "x"})]
    assert [fact.message.text for fact in await helper.facts(UserMessageAdded)] == ["note it"]


async def test_an_erased_persons_audit_lines_go_from_a_room_that_lives_on(
    helper, use, later, command
):
    await helper.serve(servers={})
    await use("remember", text="a", chat=-500)
    await use("remember", text="b", user=BOB, chat=-500)
    await command("/erase confirm", "is erased")

    await later(366)

    assert [line["args"] for line in await helper.audit()] == [{"text": "b"}]
    assert (await helper.ask("hello", user=BOB, chat=-500)).state == "done"


async def test_workers_apply_a_retention_that_is_set_while_they_run(helper, use, holding):
    await helper.serve(servers={})
    await helper.ask("walrus")

    await helper.redefine(top='retention = "1s"', servers={})
    helper.model.script(call("write_file", path="walrus", text="x"))
    helper.telegram.say("keep it", BOB)
    await helper.telegram.replies(1, BOB)

    async def gone():
        return not await holding("walrus")

    await until(gone)


async def days_left(store):
    """For each list of tasks or files, or None where it stays."""
    execute = store.connection.execute
    found = [key for kind in ("task", "file") for key in await execute("KEYS", f"*:{kind}:person*")]
    left = [await execute("TTL", key) for key in found]
    return [None if seconds < 0 else round(seconds / DAY) for seconds in left]


@pytest.mark.parametrize(
    ("before", "after", "days"),
    [("", "30d", 30), ("30d", "7d", 7), ("30d", "90d", 90), ("30d", "", None)],
)
async def test_stored_tasks_and_files_follow_a_changed_retention(
    helper, use, store, before, after, days
):
    await helper.serve(top=before and f'retention = "{before}"', servers={})
    await use("add_task", text="feed the walrus")
    await use("write_file", path="walrus.txt", text="fish")

    await helper.redefine(top=after and f'retention = "{after}"', servers={})

    async def followed():
        return await days_left(store) == [days, days]

    await until(followed)


async def test_a_new_retention_removes_old_tasks_and_files_of_its_own_bot(helper, use, store, yard):
    await helper.serve(servers={})
    await use("add_task", text="feed the walrus")
    await use("write_file", path="walrus.txt", text="fish")
    await use("remember", text="Has a walrus.")
    folder, then = yard.home / "files", time.time() + 31 * DAY
    assert list(folder.glob("workspaces/*/*"))

    await store.aging.retime_items("other", 30 * DAY, then)
    assert await days_left(store) == [None, None]
    await store.aging.retime_items("helper", 30 * DAY, then)

    assert await days_left(store) == []
    await until(lambda: not list(folder.glob("workspaces/*/*")))
    await use("recall", query="walrus")
    assert "Has a walrus." in helper.results[-1]


async def test_a_task_that_is_added_while_the_old_ones_are_removed_stays(
    helper, use, store, monkeypatch
):
    await helper.serve(servers={})
    await use("add_task", text="old")
    write = store.connection.call

    async def after_a_new_task(*args, **more):
        if "unless_written" in args:
            await use("add_task", text="new")
        return await write(*args, **more)

    monkeypatch.setattr(store.connection, "call", after_a_new_task)
    await store.aging.retime_items("helper", 30 * DAY, time.time() + 31 * DAY)

    await use("list_tasks")
    assert "Open tasks: 2" in helper.results[-1]


async def test_a_second_erasure_does_not_keep_the_audit_lines_of_the_first(
    helper, use, later, command
):
    await helper.serve(servers={})
    await use("recall", query="a", chat=GROUP)
    for user in (BOB, ADMIN):
        await helper.ask("hello", user=user, chat=GROUP)
    for user in (ANN, BOB):
        await command("/erase confirm", "is erased", user)

    await later(366)

    assert await helper.audit() == []


async def test_an_undelivered_message_goes_with_its_time(helper, later, holding, store):
    await helper.serve(top=PERIODS, servers={})
    helper.telegram.fail("sendMessage", 403, chat=ANN)
    await helper.ask("walrus")
    await until(Outbox(store.connection).undelivered)

    await later(29)
    assert await Outbox(store.connection).undelivered()

    await later(40)
    assert await holding("walrus") == []
