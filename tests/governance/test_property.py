"""Random calls, roles, grants, presses and crashes, judged only by what the tool server saw."""

import asyncio
import contextlib
import random
from collections import Counter

import pytest

from botyard.chat import Chat, Person
from botyard.cli.service import load_project
from botyard.gateway.buttons import press
from botyard.inputs import Grant, Message
from botyard.worker.worker import Worker
from botyard.worker.workshop import Workshop
from tests.support.crm import offer, started
from tests.support.model import calls, last_user, say
from tests.support.waiting import until

ROLES = {"1900": "admin", "1001": "member", "1002": "reader", "1003": "clerk"}
RULES = """
[tools]
auto = ["crm__slow_write", "crm__own_write"]
deny = ["crm__banned"]
private = ["crm__own_*"]
[roles.reader]
members = ["telegram:1002"]
[roles.clerk]
members = ["telegram:1003"]
tools = ["crm__echo", "crm__add_note"]
approve = ["crm__add_note"]
"""
READS, WRITES = ("echo", "own_read"), ("slow_write", "add_note", "own_write", "banned", "wire")


def allowed(role, tool, granted):
    """The policy above, said again in other words."""
    if tool == "banned" or (tool.startswith("own_") and not granted):
        return False
    return {"reader": tool in READS, "clerk": tool in ("echo", "add_note")}.get(role, True)


@pytest.mark.parametrize("seed", range(4))
async def test_no_forbidden_call_runs_and_no_write_runs_twice(helper, store, seed):
    dice = random.Random(seed)
    reads_only = {"annotations": {"readOnlyHint": True}}
    offer(helper.crm, [{"name": "own_read", **reads_only}, *({"name": n} for n in WRITES[2:])])
    helper.define(RULES)
    project = load_project(helper.yard.root, helper.yard.environment())
    bot, workshop = project.bot(), Workshop(project, store, [])
    people = {user: Person(f"telegram:{user}") for user in ROLES}
    chats = {user: Chat("helper", "telegram", user) for user in ROLES}
    plans, grants, approved = {}, set(), set()

    def respond(body):
        planned = plans.pop(last_user(body).split()[0], None)
        return calls(*planned) if planned else say("ok")

    async def crash(worker):
        """Nothing is drained or released, and the leases run out at once."""
        worker.cancel()
        await asyncio.wait([worker])
        for session in await store.connection.execute("ZRANGE", "by:due", 0, -1):
            await store.connection.execute("ZADD", "by:due", "XX", 0, session)
        await store.connection.execute("HSET", "by:sweep", "calm", 0)
        return asyncio.create_task(Worker(workshop, store, 100).run())

    async def press_one(user):
        if pending := await store.approvals.pending():
            request, action = dice.choice(pending), dice.choice(["approve", "approve", "deny"])
            decides = ROLES[user] == "admin" or (ROLES[user], request.tool) == (
                "clerk",
                "crm__add_note",
            )
            if action == "approve" and decides:
                approved.add(request.args["text"])
            twice = (
                press(bot, store, chats[user], people[user], f"{action}:{request.id}") for _ in "12"
            )
            await asyncio.gather(*twice)

    async def is_idle():
        return not any([session.busy async for session in store.sessions.latest()])

    helper.model.respond = respond
    await workshop.kit("helper")
    worker = asyncio.create_task(Worker(workshop, store, 100).run())
    try:
        for n in range(150):
            user, move = dice.choice(list(ROLES)), dice.random()
            if move < 0.5:
                tools = dice.choices(READS + WRITES, k=dice.randint(1, 3))
                marks = ({"text": f"{user}:{n}.{i}", "after": 0.03} for i in range(len(tools)))
                plans[f"m{n}"] = [(f"crm__{t}", mark) for t, mark in zip(tools, marks, strict=True)]
                await store.inbox.accept(
                    chats[user], Message(f"m{n}", people[user], f"m{n}", "followup")
                )
            elif move < 0.57:
                tool = dice.choice(["own_read", "own_write", "banned"])
                grants.add((user, tool))
                grant = Grant(f"g{n}", people["1900"], people[user].id, f"crm__{tool}")
                await store.inbox.accept(chats[user], grant)
            elif move < 0.93:
                await press_one(dice.choice([user, "1900"]))
            else:
                worker = await crash(worker)
            await asyncio.sleep(dice.random() * 0.03)
        await until(is_idle)
    finally:
        worker.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await worker
        await workshop.close()

    ran = [(call["tool"], call["args"]["text"]) for call in started(helper.crm)]
    for tool, mark in ran:
        user = mark.partition(":")[0]
        assert allowed(ROLES[user], tool, (user, tool) in grants), (tool, mark)
        assert tool not in ("add_note", "wire") or mark in approved, (tool, mark)
    writes = Counter(call for call in ran if call[0] in WRITES)
    assert set(writes.values()) == {1}
    assert {"echo", "slow_write"} <= {tool for tool, _ in ran}
    assert approved & {mark for _, mark in ran}
