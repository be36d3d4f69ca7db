import pytest

from tests.support.model import call, calls, say

FIELDS = "bot session run user tool args status result_bytes duration_ms policy_version approver"


async def test_a_claimed_refund_gives_no_receipt_and_no_audit_line(helper):
    await helper.serve('[tools]\nauto = ["crm__refund"]')

    await helper.ask("refund me", say("Receipt\n✓ crm__refund: done"))
    await helper.ask("thanks", say("bye"))

    assert len(await helper.telegram.replies(2)) == 2
    assert helper.telegram.button("Details") is None
    assert await helper.audit() == []


async def test_a_real_refund_gives_exactly_one_of_each(helper):
    await helper.serve('[tools]\nauto = ["crm__refund"]')

    await helper.ask("refund me", call("crm__refund", order="7", amount=5), say("Refund sent"))

    assert await helper.telegram.replies(2) == ["Refund sent", "Receipt\n✓ crm__refund: done"]
    assert helper.telegram.button("Details")[0]["text"].startswith("Receipt")
    (line,) = (await helper.yard.cli("audit", "--json")).lines
    assert set(FIELDS.split()) <= line.keys()
    assert (line["bot"], line["args"]) == ("helper", {"order": "7", "amount": 5})


RIGHT, WRONG = ("crm__refund", {"order": "7", "amount": 5}), ("crm__refund", {"order": "7"})
DONE, FAILED = "✓ crm__refund: done", "✗ crm__refund: failed"


@pytest.mark.parametrize(
    ("steps", "lines"),
    [
        ([[WRONG], [("crm__refund", "{not JSON")], [RIGHT]], [DONE]),
        ([[WRONG], [WRONG]], [f"{FAILED} (×2)"]),
        ([[WRONG, RIGHT]], [FAILED, DONE]),
        ([[WRONG, WRONG], [RIGHT]], [FAILED, DONE]),
        ([[RIGHT], [WRONG]], [DONE, FAILED]),
        ([[WRONG], [("crm__lookup", {"name": "An"})]], [FAILED]),
        ([[("run_code", {"code": 'crm__refund(order="7")'})], [RIGHT]], [DONE]),
    ],
    ids=["mended", "never", "same step", "one of two", "before", "other tool", "script"],
)
async def test_a_malformed_call_leaves_the_receipt_once_it_is_made_rightly(helper, steps, lines):
    await helper.serve('[tools]\nauto = ["crm__refund"]')

    ended = await helper.ask("refund me", *(calls(*step) for step in steps), say("Sent."))

    assert ended.receipt.splitlines() == ["Receipt", *lines]
    assert ("crm__refund", "failed") in await helper.statuses()


async def test_the_policy_version_follows_the_rules_and_nothing_else(helper):
    await helper.serve()
    for change in ({"instructions": "Be terse."}, {"admins": [7]}, None):
        await helper.ask("go", call("crm__lookup", name="An"), say("ok"))
        if change:
            await helper.redefine(**change)

    first, reworded, new_admin = (line["policy_version"] for line in await helper.audit())
    assert first == reworded != new_admin
