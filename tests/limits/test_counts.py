"""The counts and cuts in docs/limits.md that no other folder shows, at the default limit."""

import asyncio

import pytest

from botyard import RefusedError
from botyard.agent.citations.linking import Linker
from botyard.desks.outcomes import QUIET_SECONDS, Thread
from botyard.desks.report import _report
from botyard.desks.wording import report_text
from botyard.facts import CallEnded
from botyard.runtime.files import load_files
from botyard.store.queries import ThreadEvent, ThreadScope
from botyard.store.sql.full_text import indexed
from botyard.tools.mcp.elicitation import InputNeeded, Interview
from botyard.tools.mcp.forms import fill
from tests.support.model import call, calls, last_user, say, tool_results
from tests.support.waiting import until

pytestmark = pytest.mark.slow
HOLD = """
import asyncio
from pathlib import Path

from botyard.extend import tool

@tool(read_only=True)
async def hold() -> str:
    "Counts its calls, and waits until it is let go."
    with Path(__file__).with_name("held").open("a") as count:
        count.write("x")
    while not Path(__file__).with_name("free").exists():
        await asyncio.sleep(0.05)
    return "free"
"""


async def test_a_long_quote_is_cut(helper):
    await helper.serve(servers={})
    quoted = helper.telegram.new_message(1001, helper.telegram.me, None, text="q" * 4001)
    helper.telegram.say("this one", reply_to=quoted)
    await helper.ended()
    assert f"> {'q' * 4000} [cut]\n" in last_user(helper.model.requests[0])


def test_a_message_takes_ten_files():
    assert len(load_files([("a.txt", b"a")] * 10, 100)) == 10
    with pytest.raises(RefusedError, match="11 files, and I take up to 10"):
        load_files([("a.txt", b"a")] * 11, 100)


async def test_a_to_do_list_takes_fifty_tasks_of_500_characters(helper):
    await helper.serve(servers={})
    texts = ["x" * 501, *(f"{n:0500}" for n in range(51))]
    await helper.ask("note", calls(*[("add_task", {"text": text}) for text in texts]), say("Done."))
    too_long, *fitting, too_many = await helper.facts(CallEnded)
    assert "1 to 500 characters" in too_long.text and "50 tasks is the limit" in too_many.text
    assert {one.status for one in fitting} == {"done"}


async def test_only_the_first_words_of_a_search_of_history_count(helper, use):
    await helper.serve(servers={})
    await helper.ask("The walrus has the code 4711.", say("Noted."))
    found = []
    for before in (31, 32):
        words = [*(f"w{n}" for n in range(before)), "walrus", *(f"x{n}" for n in range(1000))]
        found.append("4711" in (await use("search_history", query=" ".join(words))).text)
    assert found == [True, False]


def test_only_so_much_of_a_text_is_indexed():
    assert len(indexed("room", " ".join(f"w{n}" for n in range(100_000)))) == 200_000


def test_the_first_hundred_citations_are_recorded():
    linker = Linker([], from_documents=True, sites=[], given=list)
    linker.finished(" ".join(f"So it is [a{n:05}]." for n in range(2000)))
    assert [one.id for one in linker.citations] == [f"a{n:05}" for n in range(100)]


def test_a_desks_report_groups_the_latest_thousand_questions():
    events = (ThreadEvent("asked", n, f"r{n}", text=f"Where is w{n}?") for n in range(1003))
    threads = [Thread(event.run, [event]) for event in events]
    report = _report(ThreadScope("helper", "", 0, 2000), threads, [], now=2 * QUIET_SECONDS)
    assert {one.at for group in report.unanswered for one in group} == set(range(3, 1003))
    assert "3 older questions were not grouped" in report_text(report, "UTC", 5)


async def test_a_worker_runs_sixteen_scripts_at_once_and_the_rest_wait(helper):
    helper.yard.write("bots/helper/tools.py", HOLD)
    helper.model.respond = lambda body: (
        say("Done.") if tool_results(body) else call("run_code", code="hold()")
    )
    users, held = range(2000, 2018), helper.yard.root / "bots/helper/held"
    await helper.serve(servers={}, allow=users)
    for user in users:
        helper.telegram.say("go", user)

    await until(lambda: held.exists() and len(held.read_text()) >= 16, 60)
    await asyncio.sleep(1)
    assert len(held.read_text()) == 16
    held.with_name("free").touch()
    for user in users:
        await helper.telegram.sees("Done.", user)
    assert len(held.read_text()) == 18


async def test_a_server_that_never_stops_asking_is_given_up():
    sent = []

    async def send(responses, state):
        sent.append(responses)
        raise InputNeeded({"a": {"message": "More?"}}, None)

    result = await Interview("crm", None, None).conduct(send)
    assert (result.error, len(sent)) == (True, 1 + 10) and "after 10 rounds" in result.text


@pytest.mark.parametrize(("fields", "action", "asked"), [(20, "accept", 20), (21, "cancel", 0)])
async def test_a_form_with_too_many_fields_is_put_to_nobody(fields, action, asked):
    questions = []

    async def ask(question):
        questions.append(question)
        return "a"

    schema = {"properties": {f"f{n}": {"type": "string"} for n in range(fields)}}
    answer = await fill({"message": "Who?", "requestedSchema": schema}, "crm", ask)
    assert (answer["action"], len(questions)) == (action, asked)
