"""`botyard run`, with 400 MB to spare, indexes files and sites at and past their limits."""

import gzip
import os
import resource

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from botyard.knowledge.library import library_of
from botyard.runtime import load_project
from tests.limits.test_endless import start_capped
from tests.support.model import call, say
from tests.support.waiting import until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux"),
]
LEXICAL = '[knowledge]\nsearch = "lexical"'
LONG_HEADINGS = "".join(f"{'#' * level} {'語' * 200}\n" for level in range(1, 6))
BOMB = gzip.compress(b" " * 10_000_000) * 100
"""A megabyte that expands to a gigabyte."""


async def indexed(helper, *tables):
    """Gives a running bot sources, and returns each one's problem, passages and skipped paths."""
    service = await start_capped(helper)
    helper.define(LEXICAL, *tables, servers={})
    project = load_project(helper.yard.root, helper.yard.environment())
    library = library_of(project.bot(), project.home)

    def states():
        assert service.process.poll() is None and "MemoryError" not in service.log
        found = {name: indexer.state() for name, indexer in library.indexers.items()}
        return all(one.complete or one.problem for one in found.values()) and found

    index = library.index
    return {
        name: (state.problem, index.passages(state.number), index.skipped(state.number))
        for name, state in (await until(states, 60)).items()
    }


async def test_a_file_that_is_too_large_or_expands_hugely_costs_only_itself(helper):
    files = {
        "largest.txt": "".join(f"{n:07} {'x' * 1980} walrus.\n\n " for n in range(25_000))[
            : 50 * 10**6
        ],
        "just.txt": "",
        "far.txt": "",
        "headings.md": LONG_HEADINGS + "".join(f"###### {n}\n" for n in range(7000)),
        "anchor.html": f'<h1 id="{"a" * 10**6}">A</h1>' + "<h2>B</h2><p>b</p>" * 2000,
        "passages.rst": "a\n===\n\n" * 100_001,
    }
    (folder := helper.yard.root / "bots/helper/docs").mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    os.truncate(folder / "just.txt", 50_000_001)
    os.truncate(folder / "far.txt", 10**10)

    found = await indexed(helper, '[knowledge.sources.docs]\nfolder = "docs"')

    too_long = "its headings are too long for so many passages; shorten them"
    assert found["docs"][2] == {
        "just.txt": "it is larger than 50 MB",
        "far.txt": "it is larger than 50 MB",
        "headings.md": too_long,
        "anchor.html": too_long,
        "passages.rst": "it has more than 100,000 passages; divide it into several",
    }
    query = "walrus " + " ".join(f"w{n}" for n in range(100_000))
    await helper.ask("?", call("search_knowledge", query=query), say("Found."))
    assert "largest.txt" in helper.results[-1]


def sitemap(addresses, root="urlset", entry="url"):
    entries = "".join(f"<{entry}><loc>{address}</loc></{entry}>" for address in addresses)
    return f"<{root}>{entries}</{root}>".encode()


def index(addresses):
    return sitemap(addresses, "sitemapindex", "sitemap")


async def test_a_site_that_lists_or_expands_too_much_costs_only_itself(helper):
    long = [f"/{n}{'a' * 10**6}" for n in range(45)]
    too_many = sitemap(f"/{n}" for n in range(10_001))
    listings = {
        "bomb": BOMB,
        "packed": BOMB,
        "most": gzip.compress(sitemap(f"/old/{n}" for n in range(10_000)), 1),
        "just": too_many,
        "far": gzip.compress(too_many[:-9] + b"<url><loc>a</loc></url>" * 2 * 10**6, 1),
        "maps": index(f"/maps{n}" for n in range(100)),
        "tags": gzip.compress(b"<urlset>" + b'<a b="" c="" d=""/>' * 2_700_000 + b"</urlset>", 1),
        "pages": gzip.compress(sitemap([*long, "/packed", "/good"]), 1),
    }

    async def answer(request):
        name = request.path[1:]
        if name == "good":
            return web.Response(text="<p>Walruses</p>", content_type="text/html")
        headers = {"Content-Encoding": "gzip"} if name == "packed" else {}
        return web.Response(body=listings[name], headers=headers)

    async with RawTestServer(answer) as server:
        url = f"http://127.0.0.1:{server.port}"
        table = '[knowledge.sources.{0}]\nsite = "{1}/{0}"\nexclude = ["old/*"]'
        found = await indexed(helper, *(table.format(name, url) for name in listings))

    assert found.pop("pages") == ("", 1, {f"{url}/packed": "it is over the limit of 20 MB"})
    assert {name: problem.partition(";")[0] for name, (problem, *_) in found.items()} == {
        "bomb": "it expands to more than 50 MB",
        "packed": "it is over the limit of 20 MB",
        "most": "",
        "just": "it lists more than 10,000 pages",
        "far": "it lists more than 10,000 pages",
        "maps": "it lists more than 100 sitemaps",
        "tags": "listing its pages takes too long, or too much memory",
    }
