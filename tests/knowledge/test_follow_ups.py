"""Which of the asker's messages a search is ranked by, whatever came between."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.model import ScriptedModel, call, say

WORDS = '[knowledge]\nsearch = "lexical"\n'
LOG = " ".join(f"trace{n}" for n in range(100))


@pytest.fixture
def renewed(helper, use):
    """Gives the page that comes first for a follow-up. With no subject, that is not the visa's."""
    for thing in ("passport", "permit"):
        helper.yard.write(f"bots/helper/knowledge/{thing}.md", f"Renew a {thing}.")
    helper.yard.write("bots/helper/knowledge/visa.md", "Renew a visa online.")

    async def renewed():
        return (await use("search_knowledge", query="How do I renew it?")).sources[0].path

    return renewed


@pytest.fixture
async def transcriber():
    """An endpoint that hears a file's bytes as its words, and fails at silence."""

    async def transcribe(request):
        with (await request.post())["file"].file as file:
            return web.json_response({"text": file.read().decode()})

    app = web.Application()
    app.router.add_post("/audio/transcriptions", transcribe)
    async with TestServer(app) as server:
        yield f'[transcription]\nbase_url = "{server.make_url("")}"'


async def test_a_voice_note_counts_and_messages_without_words_do_not(helper, renewed, transcriber):
    await helper.serve(WORDS, transcriber, servers={})
    helper.telegram.send_voice(b"What is a visa?")
    await helper.ended(1)
    for n in (2, 4):
        helper.telegram.send_document(f"{n}.txt", b"A permit.")
        await helper.ended(n)
        helper.telegram.send_voice(b" ")
        await helper.ended(n + 1)
    assert await renewed() == "visa.md"


async def test_the_newer_of_two_subjects_comes_first(helper, renewed):
    await helper.serve(WORDS, servers={})
    await helper.ask("What is a permit?")
    await helper.ask("What is a visa?")
    assert await renewed() == "visa.md"


async def test_a_long_message_does_not_crowd_out_the_other(helper, renewed):
    await helper.serve(WORDS, servers={})
    await helper.ask("What is a visa?")
    await helper.ask(LOG)
    assert await renewed() == "visa.md"


@pytest.mark.slow
async def test_a_paste_that_the_client_split_is_one_message(helper, renewed):
    await helper.serve(WORDS, servers={})
    await helper.ask("What is a visa?")
    helper.telegram.say((LOG * 6)[:4096])
    await helper.ask("end of the log")
    assert await renewed() == "visa.md"


@pytest.mark.slow
async def test_the_answer_of_a_delegated_run_is_not_the_askers(helper, renewed):
    async with ScriptedModel() as clerk:
        helper.yard.bot(clerk.toml, name="clerk")
        await helper.serve(WORDS, top='delegates = ["clerk"]', servers={})
        clerk.script(say("It is no permit."))
        ask = call("delegate", bot="clerk", task="Explain.")
        await helper.ask("What is a visa?", ask, say("Asked."), say("A stamp."))
        assert await renewed() == "visa.md"
