import asyncio
from datetime import UTC, datetime

import pytest
import redis
import rq
from rq.serializers import JSONSerializer

from botyard.bots.settings import Limits
from botyard.facts import RuntimeNote
from botyard.messages import Alarm, Chat, Decision, Message, Outgoing, Person, Receipt
from botyard.store.redis.ledger import Account, Amount, Over
from botyard.store.redis.ops import encode_ops, hincrby_op
from botyard.store.redis.outbox import post_op
from botyard.store.redis.queue import LeaseLost
from tests.support.waiting import until

CHAT = Chat("helper", "telegram", "1001")
ANN = Person("telegram:1001", "Ann")


def rq_queue(store):
    connection = redis.Redis.from_url(store.connection.url)
    return rq.Queue("botyard", connection=connection, serializer=JSONSerializer)


async def leased(store, name="m1"):
    await store.inbox.accept(Chat("helper", "telegram", name), Message(name, ANN, "hi"))
    (lease,) = await store.queue.claim("w", 10)
    return lease


async def test_intake_drops_a_repeat_and_queues_one_job_that_rq_can_read(store):
    outcomes = [await store.inbox.accept(CHAT, Message(id, ANN, id)) for id in ("a", "a", "b")]

    assert [intake.outcome for intake in outcomes] == ["accepted", "repeat", "accepted"]
    assert [item.text for item in (await store.inbox.waiting("a")).values()] == ["a", "b"]
    (job,) = rq_queue(store).jobs
    assert (job.func_name, list(job.args)) == ("botyard.cli.job.serve", ["a"])
    assert abs((datetime.now(UTC) - job.enqueued_at).total_seconds()) < 30


async def test_a_claimed_job_is_in_rqs_started_registry_until_released(store):
    lease = await leased(store)
    registry = rq_queue(store).started_job_registry
    assert registry.get_job_ids() == [lease.job]

    await store.inbox.accept(lease.session.chat, Message("m2", ANN, "and this"))
    assert not await lease.release(), "a message has come meanwhile"
    await lease.commit([], taken=list(lease.inbox))
    assert await lease.release()
    assert registry.get_job_ids() == []


async def test_a_worker_that_lost_its_lease_records_nothing(store):
    old = await leased(store)
    await old.hand_over()
    (new,) = await store.queue.claim("other", 10)

    with pytest.raises(LeaseLost):
        await old.commit([RuntimeNote(text="late")], [post_op(Outgoing("o", CHAT, "late"))])
    await new.commit([RuntimeNote(text="mine")])

    assert [fact.text async for _, fact in store.journal.read("m1")] == ["mine"]
    assert await store.connection.execute("LLEN", f"by:outbox:{CHAT.key}") == 0
    assert await store.queue.renew([old]) == [old]


async def test_a_commit_repeated_after_a_lost_reply_happens_once(store):
    lease = await leased(store)
    count = encode_ops([hincrby_op("n", "n", 1)])
    for _ in range(2):
        await store.connection.call("commit", "m1", lease.fence, 1, 0, count)
    assert await store.connection.execute("HGET", "n", "n") == "1"


async def test_the_sweep_replaces_a_job_that_was_removed(store):
    await store.inbox.accept(CHAT, Message("m1", ANN, "hi"))
    rq_queue(store).empty()

    await until(store.queue.sweep)

    (lease,) = await store.queue.claim("w", 10)
    assert (lease.session.id, lease.crashes) == ("m1", 0)


@pytest.mark.parametrize(
    ("limits", "refusal"), [(Limits(inbox=2), "full"), (Limits(messages_per_minute=2), "flood")]
)
async def test_intake_refuses_input_past_a_limit(store, limits, refusal):
    outcomes = [
        (await store.inbox.accept(CHAT, Message(id, ANN, id), limits=limits)).outcome
        for id in "abc"
    ]
    assert outcomes == ["accepted", "accepted", refusal]


async def test_only_peoples_messages_fill_an_inbox(store):
    async def outcome(id):
        text = '"receipt":{'
        return (
            await store.inbox.accept(CHAT, Message(id, ANN, text), limits=Limits(inbox=2))
        ).outcome

    assert await outcome("a") == "accepted"
    result = Message("result", ANN, "Done.", receipt=Receipt("run", ""))
    for other in (Alarm(), Decision("request", "approved"), result):
        await store.inbox.accept(CHAT, other)
    assert [await outcome("b"), await outcome("c")] == ["accepted", "full"]


async def test_reservations_wait_for_each_other_and_never_pass_the_cap(store):
    leases = [await leased(store, f"m{n}") for n in range(4)]
    account = Account("bot", "by:spend:test", "", usd=1.0, tokens=None)

    def reserve(lease):
        return store.ledger.reserve(lease, Amount(0.4, 10), [account])

    assert await asyncio.gather(*map(reserve, leases)) == ["ok", "ok", "wait", "wait"]
    await leases[0].commit([], [store.ledger.settle_op("m0", Amount(0.1, 1))])
    assert await reserve(leases[2]) == "ok"
    await leases[1].hand_over()  # an unsettled request may have been billed in full
    await leases[2].hand_over()
    over = await reserve(leases[3])
    assert isinstance(over, Over)
    assert over.left.usd == pytest.approx(0.1)
