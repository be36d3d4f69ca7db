"""The channel at work, against Dovecot and an SMTP server."""

import json
import re
import time

import pytest

from botyard.messages import Rating
from botyard.store.redis import keys
from tests.support.mail import ANN, BOB, BOSS, stamped, written
from tests.support.model import call, last_user, say, text_of
from tests.support.waiting import until

pytestmark = pytest.mark.slow

TOOLS = '''
from pathlib import Path
from botyard.extend import tool

@tool
def refund(order: int) -> str:
    """Refund an order."""
    with (Path(__file__).parent / "refunds").open("a") as file:
        file.write(f"{order} ")
    return "refunded"
'''


def heard(model):
    return json.dumps(model.requests[-1]["messages"], ensure_ascii=False)


async def test_a_thread_is_a_session_that_belongs_to_its_sender(serve, mail, model):
    mail.write("From before the first start")
    await serve()
    prices = ("prices.csv", "text/csv", b"tea,4711\n")
    first = mail.write("My code is 1234.", files=[prices], Cc=BOB, Reply_To=BOB)
    reply = await mail.next()

    assert reply.to == [ANN] and reply["To"] == ANN and reply["Cc"] is None
    assert (reply["Subject"], reply["In-Reply-To"]) == ("Re: A question", first["Message-ID"])
    assert reply["Auto-Submitted"] == "auto-replied" and "My code is 1234." in reply.html
    assert "Subject: A question" in reply.text and "tea,4711" in heard(model)
    assert "sent as an e-mail" in text_of(model.requests[-1]["messages"][0])

    quoting = "And now?\n\nOn 5 Jan 2026 10:00, help@example.com wrote:\n> echo\n\n-- \nAnn"
    second = mail.write(quoting, answering=reply)
    again = await mail.next()
    assert again.text == "echo: And now?" and "1234" in heard(model)
    ids = [first["Message-ID"], reply["Message-ID"], second["Message-ID"]]
    assert again["References"].split() == ids

    await mail.ask("Only the parent is named", In_Reply_To=again["Message-ID"])
    assert "1234" in heard(model)
    assert (await mail.ask("What was her code?", BOB, answering=again)).to == [BOB]
    assert "1234" not in heard(model)
    await mail.ask("Another matter")
    assert "1234" not in heard(model)
    assert "/erase" in (await mail.ask("/help\n\nThanks, Ann")).text
    assert len(model.requests) == 5 and not mail.unread
    assert (await mail.imap.status())[1] == 7, "staff still see each mail as unread"


async def test_quotes_are_read_only_if_the_bot_has_not_seen_them(serve, mail):
    await serve()
    quoting = "Can you help?\n\nOn 5 Jan 2026 10:00, Bob wrote:\n> It leaks."
    earlier = written("It leaks.", BOB)
    reply = await mail.ask(quoting, answering=earlier)
    assert "It leaks." in reply.text
    assert "It leaks." not in (await mail.ask(quoting, answering=earlier)).text
    assert "It leaks." not in (await mail.ask(quoting, BOB, answering=reply)).text


async def test_what_could_loop_or_is_forged_gets_nothing(serve, mail, model, store):
    await serve(admins=[BOSS], mails_per_hour=2)
    forged = "mx.example.com; dmarc=pass header.from=example.com"
    mail.write("I am the boss", BOSS, verdict="fail", Authentication_Results=forged)
    mail.write("Nobody checked me", ANN, verdict=None)
    mail.write("Let me in", "eve@example.net", verdict="fail")
    mail.write("Out of office", Auto_Submitted="auto-replied")
    mail.write("News", List_Id="<news.example.org>")
    mail.write("Undelivered", Return_Path="<>")
    mail.write("Myself", "help@example.com")
    mail.write("A colleague has answered this", flags="R")
    mail.imap.deliver(b"\xff\0 no mail at all")
    assert (await mail.ask("Hello", BOB)).to == [BOB]
    assert len([one async for one in store.sessions.latest()]) == len(model.requests) == 1

    hour = time.time() - 7200
    for n in range(5):
        mail.write(f"Flood {n}", at=hour)
        mail.write(f"Stranger {n}", "sam@example.net", at=hour)
    texts = sorted([(await mail.next()).text for _ in range(4)])
    assert "up to 2 mails an hour" in texts[0] and "pairing code" in texts[1]
    assert [text[-7:] for text in texts[2:]] == ["Flood 0", "Flood 1"]
    # Mail is read in order, so after this answer none of the stranger's is still unread.
    assert (await mail.ask("Again", BOB)).to == [BOB]

    (pairing,) = await store.pairings.open("helper")
    await store.pairings.approve(pairing, "member", "Welcome.")
    assert (await mail.next()).to == ["sam@example.net"]
    assert (await mail.ask("In", "sam@example.net")).text.endswith("In")

    nested = b"".join(
        b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(999)
    )
    mail.imap.deliver(stamped(f"From: {ANN}\n".encode() + nested))
    assert "nested over 16 deep" in (await mail.next()).text
    mail.imap.deliver(stamped(written("Big").as_bytes() + (b"x" * 998 + b"\r\n") * 40_000))
    assert "I take up to 40,000,000" in (await mail.next()).text
    assert not mail.unread


async def test_a_refused_mail_stays_refused_after_a_crash_and_an_hour(serve, mail, model, store):
    await serve(mails_per_hour=1)
    bookmarks, hour = store.bookmarks("helper", "email"), time.time() - 7200

    async def read_up_to(uid):
        ((place, position),) = (await bookmarks.all()).items()
        return json.loads(position)["uid"] == uid and (place, position)

    await mail.ask("First", at=hour)
    before = await until(lambda: read_up_to(1))
    assert "I did not take this one" in (await mail.ask("Second", at=hour)).text
    await until(lambda: read_up_to(2))

    # This is the store of a gateway that died before it noted its place, an hour later.
    redis = store.connection
    await redis.execute("DEL", *await redis.execute("KEYS", keys.tally("channel:*")))
    await bookmarks.put(*before)

    assert (await mail.ask("Hello", BOB)).to == [BOB]
    assert len(model.requests) == 2 and not mail.unread


async def test_staff_approve_elsewhere_and_a_run_is_one_mail(telegram, serve, mail, model, yard):
    yard.write("bots/helper/tools.py", TOOLS)
    rules = '[tools]\nauto = ["refund"]\nbase = ["refund", "ask_user"]'
    await serve(telegram.toml([], [1900]), rules, admins=[BOSS], desks=["support"])
    asking = call("ask_user", question="Which order?", options=["Order 7", "Order 8"])
    model.script(asking, call("refund", order=7), say("It is **refunded**.\n```"))

    question = await mail.ask("Refund me", BOSS)
    assert "Which order?\n• Order 7\n• Order 8\nReply to this mail" in question.text
    request = await mail.ask("Order 7\n\nSent from my iPhone", BOSS, answering=question)
    assert model.tool_results(model.requests[-1]) == ["Order 7"]
    assert request["Subject"] == "Approval needed: refund" and request["In-Reply-To"] is None
    assert "untrusted input (a message that came by email)" in request.text
    id = re.search(r"botyard approvals approve (\w+)", request.text)[1]
    refusal = await mail.ask(f"/approve {id}", BOSS, answering=request)
    assert "No request is decided on this channel" in refusal.text
    assert not (yard.root / "bots/helper/refunds").exists()

    await telegram.press("Approve", user=1900)
    answer = await mail.next()
    assert (yard.root / "bots/helper/refunds").read_text() == "7 "
    assert re.search(r"refunded.*Receipt\n✓ refund: done.*reply with only 👍", answer.text, re.S)
    assert "<strong>refunded</strong>" in answer.html and "</pre>\r\n<p" in answer.html

    mail.write("👍\n\nOn 5 Jan 2026 10:00, help@example.com wrote:\n> It", BOSS, answering=answer)
    model.script(call("hand_over", summary="Wants a person"), say("Staff will write."))
    mail.write("A person, please")
    sent = {one.to[0]: one for one in [await mail.next(), await mail.next()]}
    assert sent[ANN].text.startswith("Staff will write.") and len(model.requests) == 5
    assert sent[BOSS]["Subject"] == "Someone needs the staff of helper"
    store = await yard.store()
    (session,) = [one async for one in store.sessions.of_person("helper", f"email:{BOSS}")]

    async def thumbs():
        facts = [fact async for _, fact in store.journal.read(session.id)]
        return [f.input.thumb for f in facts if isinstance(getattr(f, "input", None), Rating)]

    assert await until(thumbs) == ["up"]

    mail.write("Are you there?", answering=sent[ANN])
    await mail.ask("/status", answering=sent[ANN])
    telegram.say(re.search(r"/handback \S+", sent[BOSS].text)[0], 1900)
    await until(lambda: "I am answering there again." in telegram.texts(1900))
    assert (await mail.ask("And now?", answering=sent[ANN])).text.startswith("echo: And now?")
    assert len(model.requests) == 6

    model.script(call("refund", order=9), say("Not this time."))
    assert (await mail.ask("Refund me too", BOB)).to == [BOSS], "only staff see the request"
    await until(lambda: '"order": 9' in telegram.texts(1900)[-1])
    await telegram.press("Deny", user=1900)
    denial = await mail.next()
    assert denial.to == [BOB] and "refund: denied" in denial.text and not mail.unread


async def test_no_references_lead_out_of_the_desk(serve, mail, model):
    await serve('[email.desk.support]\ninstructions = "This is billing."', desks=["support"])
    await mail.ask("Hello", In_Reply_To="<1.direct.botyard@example.com>")
    assert "This is billing." in heard(model)


async def test_a_tools_notice_waits_for_the_answer(serve, mail, model):
    await serve()
    model.script(say("I cannot open that.", delay=1.2))
    reply = await mail.ask("Read this", files=[("a.pdf", "application/pdf", b"%PDF-1.4 broken")])
    assert re.search(r"a\.pdf.*\n\nI cannot open that\.", reply.text, re.S), reply.text


async def test_a_job_delivers_to_an_address_and_a_reply_finds_it(serve, mail, model, yard):
    job = """
        [[cron]]
        name = "digest"
        schedule = "0 9 1 1 *"
        prompt = "Sum up."
        deliver = "email:Ann@Example.org"
    """
    await serve(job)
    for text in ("Sales rose by 17.", "Sales fell."):
        model.script(say(text))
        assert (await yard.cli("cron", "run", "helper", "digest")).code == 0
        report = await mail.next()
        assert (report.to, report["Subject"], report.text) == ([ANN], "digest", text)
        assert (report["Auto-Submitted"], report["In-Reply-To"]) == ("auto-generated", None)
        assert "sent as an e-mail" in heard(model)
        assert (await mail.ask("Why?", answering=report))["Subject"] == "Re: digest"
        assert text in heard(model) and "Why?" in last_user(model.requests[-1])


async def test_an_address_is_linked_and_erased(telegram, serve, mail, model, store):
    await serve(telegram.toml([1001], []), top='retention = "2d"')
    await mail.ask("My rash is back", subject="About my rash")
    code = re.search(r"/link \S+", (await mail.ask("/link")).text)[0]
    telegram.say(code, 1001)
    assert "is now linked" in (await mail.next()).text
    assert await store.links.accounts("telegram:1001") == [f"email:{ANN}", "telegram:1001"]

    async def notes():
        pattern = keys.person_note("helper", f"email:{ANN}", "*")
        names = await store.connection.execute("KEYS", pattern)
        assert all([0 < await store.connection.execute("TTL", n) <= 172_800 for n in names])
        return [await store.connection.execute("GET", name) for name in names]

    assert "About my rash" in str(await notes())
    mail.write("/erase confirm")
    while "Your data is erased." not in (await mail.next()).text:
        pass
    assert await notes() == []
    assert not [one async for one in store.sessions.of_person("helper", f"email:{ANN}")]
