"""`search_knowledge` in a running bot: what it gives, and to whom."""

import asyncio

import pytest

from botyard.facts import CallEnded, RunEnded
from botyard.messages import Chat, Message, Person
from botyard.scheduler.job import from_settings
from botyard.scheduler.settings import jobs_of
from tests.support.background import Background
from tests.support.helper import ADMIN, ANN, GROUP
from tests.support.model import ScriptedModel, call, say, tool_names
from tests.support.waiting import until

WORDS = '[knowledge]\nsearch = "lexical"\n'
STAFF_ROOM = -600
SOURCES = f"""{WORDS}
sources.admins = {{ folder = "admins", roles = ["admin"] }}
sources.desk = {{ folder = "desk", desks = ["telegram:{STAFF_ROOM}", "discord:400"] }}
sources.both = {{ folder = "both", roles = ["admin"], desks = ["telegram:{STAFF_ROOM}"] }}
[discord]
token = ""
"""
JOB = """
[[cron]]
name = "{}"
every = "9d"
prompt = "Go."
role = "admin"
deliver = "telegram:{}"
"""
SEARCH = call("search_knowledge", query="walrus")


def stock(helper, bot="helper"):
    for folder in ("knowledge", "admins", "desk", "both"):
        helper.yard.write(f"bots/{bot}/{folder}/a.md", f"The walrus of {folder}.")


def sources(ended):
    assert ended.status == "done"
    assert ended.text.count("The walrus of") == len(ended.sources)
    return {source.source for source in ended.sources} - {"knowledge"}


async def last_search(helper):
    calls = [fact async for _, fact in (await helper.yard.store()).journal.calls()]
    return max((one for one in calls if one.tool == "search_knowledge"), key=lambda one: one.at)


@pytest.mark.slow
async def test_a_bot_that_gets_documents_searches_them_and_follows_edits(helper, use):
    await helper.serve(WORDS + 'base_url = "https://d.example/{page}"', servers={})
    await helper.ask("hi", say("Hello."))
    assert "search_knowledge" not in tool_names(helper.model.requests[-1])
    assert not (helper.yard.home / "knowledge-index").exists()

    folder = helper.yard.root / "bots/helper/knowledge"
    for n in range(8):
        helper.yard.write(f"new/{n}.md", f"# Zoo\n\n## Pool {n}\n\nA walrus lives here.")
    await helper.edit(lambda: (helper.yard.root / "new").rename(folder))
    ended = await use("search_knowledge", query="Which walruses are in pool 3?")

    assert "search_knowledge" in tool_names(helper.model.requests[-1])
    best = ended.sources[0]
    assert (len(ended.sources), ended.untrusted) == (6, "")
    assert (best.source, best.path, best.title, best.heading) == (
        "knowledge",
        "3.md",
        "Zoo",
        "Pool 3",
    )
    assert best.url == "https://d.example/3#pool-3"
    assert helper.results[-1].startswith(f"[{best.id}] 3.md: Zoo > Pool 3\nA walrus lives here.")
    assert 'No passage matches "narwhal"' in (await use("search_knowledge", query="narwhal")).text

    (folder / "3.md").write_text("A narwhal has moved in.")

    async def scripted():
        code = "[hit['path'] for hit in search_knowledge(query='narwhal')['passages']]"
        await asyncio.sleep(0.4)
        return "3.md" in (await use("run_code", code=code)).text

    await until(scripted, seconds=20)


async def test_a_follow_up_is_searched_in_the_light_of_what_its_asker_wrote_before(helper, use):
    for thing in ("passport", "permit", "visa"):
        helper.yard.write(f"bots/helper/knowledge/{thing}.md", f"Renew a {thing} by post.")
    helper.yard.write("bots/helper/knowledge/photos.md", "A visa needs two photos.")
    await helper.serve(WORDS, servers={})

    async def found(query, user):
        ended = await use("search_knowledge", user=user, chat=GROUP, query=query)
        return [source.path for source in ended.sources]

    await helper.ask("What is a visa?", say("A stamp."), chat=GROUP)
    await helper.ask("What is a permit?", say("A card."), user=ADMIN, chat=GROUP)
    renewals = await found("How do I renew it?", ANN)
    assert (renewals[0], len(renewals)) == ("visa.md", 3)
    assert (await found("How do I renew it?", ADMIN))[0] == "permit.md"
    assert (await found("renew a passport", ANN))[0] == "passport.md"
    assert await found("narwhal", ADMIN) == []


async def test_a_restricted_passage_goes_only_where_its_readers_are(helper, use):
    stock(helper)
    targets = {"admin": ADMIN, "ann": ANN, "group": GROUP, "staff": STAFF_ROOM}
    await helper.serve(SOURCES, *(JOB.format(*one) for one in targets.items()), servers={})
    store, bot = await helper.yard.store(), helper.project.bots["helper"]

    for user, chat, expected in [
        (ANN, None, set()),
        (ADMIN, None, {"admins", "both"}),
        (ADMIN, GROUP, set()),
        (ANN, STAFF_ROOM, {"desk"}),
        (ADMIN, STAFF_ROOM, {"desk", "both"}),
    ]:
        ended = await use("search_knowledge", user=user, chat=chat, query="walrus")
        assert sources(ended) == expected, (user, chat)
    await use("run_code", user=ADMIN, chat=GROUP, code="search_knowledge(query='walrus')")
    assert [one.source for one in (await last_search(helper)).sources] == ["knowledge"]

    async def searched_in(chat, message):
        helper.model.script(SEARCH, say("Done."))
        session = (await store.inbox.accept(chat, message)).session

        async def facts():
            found = [fact async for _, fact in store.journal.read(session)]
            return any(isinstance(fact, RunEnded) for fact in found) and found

        return next(sources(f) for f in await until(facts) if isinstance(f, CallEnded))

    for name, expected in [
        ("admin", {"admins", "both"}),
        ("ann", set()),
        ("group", set()),
        ("staff", {"desk", "both"}),
    ]:
        job = from_settings(bot, jobs_of(bot)[name])
        message = Message(name, job.person, "Go.", attended=False, plan=job.plan)
        assert await searched_in(job.chat, message) == expected, name
    for desk, expected in [("400", {"desk"}), ("401", set())]:
        thread = Chat("helper", "discord", f"9{desk}", shared=True, desk=desk)
        message = Message(desk, Person(f"telegram:{ADMIN}"), "Go.")
        assert await searched_in(thread, message) == expected, desk


@pytest.mark.slow
async def test_background_work_searches_as_the_chat_where_it_began(helper):
    stock(helper)
    await helper.serve(SOURCES, servers={})
    background = Background(helper)
    for chat, expected in [(None, {"admins", "both"}), (GROUP, set())]:
        before = len(background.requests)
        await background.begin(SEARCH, say("Found."), user=ADMIN, chat=chat)
        await until(lambda before=before: len(background.requests) == before + 2)
        assert sources(await last_search(helper)) == expected


@pytest.mark.slow
async def test_a_delegated_run_needs_the_role_with_the_bot_that_has_the_source(helper):
    stock(helper, "clerk")
    async with ScriptedModel() as clerk:
        staff = f'roles.admin.members = ["telegram:{ANN}"]'
        helper.yard.bot(staff, clerk.toml, SOURCES, '[telegram]\ntoken = ""', name="clerk")
        await helper.serve(top='delegates = ["clerk"]', servers={})
        for user, chat, expected in [
            (ADMIN, None, set()),
            (ANN, None, {"admins", "both"}),
            (ANN, GROUP, set()),
        ]:
            clerk.script(SEARCH, say("Found."))
            ask = call("delegate", bot="clerk", task="Search.")
            await helper.ask("go", ask, say("Asked."), say("Told."), user=user, chat=chat)
            assert sources(await last_search(helper)) == expected, (user, chat)
