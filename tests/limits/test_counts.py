"""The counts and cuts in docs/limits.md that no other folder shows, at the default limit."""

import pytest

from botyard import RefusedError
from botyard.agent.citations.linking import Linker
from botyard.facts import CallEnded
from botyard.runtime.files import load_files
from botyard.store.sql.full_text import indexed
from botyard.tools.mcp.elicitation import InputNeeded, Interview
from botyard.tools.mcp.forms import fill
from tests.support.model import calls, last_user, say

pytestmark = pytest.mark.slow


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
