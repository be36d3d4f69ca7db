"""`botyard run`, with 400 MB to spare, meets bodies that never end and files that expand hugely."""

import asyncio
import contextlib
import mimetypes
import os
import re
import resource
import struct
import subprocess
import zlib
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer, TestServer

from botyard.documents import Unreadable
from botyard.facts import CallEnded
from botyard.knowledge.sites import fetch_page
from botyard.store.redis.api_keys import Keys
from tests.support.documents import repacked, workbook
from tests.support.model import call, last_user, say
from tests.support.pictures import picture
from tests.support.waiting import until
from tests.support.yard import BOTYARD
from tests.web.site import Api

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux"),
]
SPARE_BYTES = 400_000_000
SECRET = "open-sesame-42"
MEGABYTE = b"x" * 1_000_000
EVENT = b'data: {"choices": [{"delta": {"content": "%b"}}]}\n\n' % MEGABYTE
LOOPBACK_IS_PUBLIC = """
from botyard.extend import tool
from botyard.tools.builtin import fetch

fetch.is_public = lambda address: address == "127.0.0.1"

@tool
def unused() -> None:
    "A tools.py must hold a tool."
"""


async def start_capped(helper, *tables, spare=SPARE_BYTES, **more):
    helper.define(*tables, **{"servers": {}, **more})
    service = helper.yard.start()
    await helper.ask("hi", say("Hello."))
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    most = int(re.search(r"VmData:\s+(\d+)", status)[1]) * 1024 + spare
    resource.prlimit(service.process.pid, resource.RLIMIT_DATA, (most, most))
    return service


async def post_without_end(port, path, key, kind, start=b""):
    """Returns the status line, and how many megabytes had been sent when it came."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    fields = f"Host: 127.0.0.1\r\nAuthorization: Bearer {key}\r\nContent-Type: {kind}\r\n"
    writer.write(f"POST {path} HTTP/1.1\r\n{fields}Transfer-Encoding: chunked\r\n\r\n".encode())
    answer, sent = asyncio.create_task(reader.readline()), 0
    with contextlib.closing(writer):
        while not answer.done() and sent < 1000:
            chunk, start, sent = start + MEGABYTE, b"", sent + 1
            writer.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            await writer.drain()
            await asyncio.sleep(0)
        return (await answer).decode(), sent


@pytest.fixture
async def endless():
    """The address of a server whose every answer goes on until the client hangs up."""

    async def answer(request):
        await request.read()
        kind = "text/event-stream" if request.path.startswith("/stream") else "application/json"
        piece = EVENT if request.path.startswith("/stream/events") else MEGABYTE
        response = web.StreamResponse(headers={"Content-Type": kind})
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            while True:
                await response.write(piece)
        return response

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    async with TestServer(app) as server:
        yield str(server.make_url("")).rstrip("/")


async def test_a_request_that_never_ends_is_refused(helper):
    hook = f'[[webhook]]\nname = "news"\nsecret = "{SECRET}"\nchat = "telegram:1001"'
    service = await start_capped(helper, hook)
    key = await Keys((await helper.yard.store()).connection).create("ci", "member")
    async with Api(service.url, headers={"Authorization": f"Bearer {key}"}) as api:
        messages = f"/api/sessions/{await api.open()}/messages"
    file = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a"\r\n\r\n'
    for limit, request in [
        (1, ("/hooks/helper/webhook/news", SECRET, "text/plain")),
        (2, (messages, key, "application/json")),
        (2, ("/mcp", key, "application/json")),
        (100, (messages, key, "multipart/form-data; boundary=b", file)),
    ]:
        status, sent = await post_without_end(service.port, *request)
        assert " 413 " in status and limit <= sent < limit + 50, request
    assert (await helper.ask("still there?", say("Yes."))).state == "done"


async def test_an_answer_that_never_ends_is_given_up(helper, endless):
    search = f'[web_search]\nprovider = "searxng"\nbase_url = "{endless}"'
    service = await start_capped(
        helper, search, f'[transcription]\nbase_url = "{endless}"\nname = "a"'
    )

    await helper.ask("news?", call("web_search", query="news"), say("Sorry."))
    assert "its answer is larger than 20 MB" in helper.results[-1]

    helper.model.script(say("Please type it."))
    helper.telegram.send_voice(b"OggS")
    await helper.telegram.sees("the transcription failed")
    assert "its answer is larger than 20 MB" in service.log


@pytest.mark.parametrize("path", ["", "/stream/events", "/stream/one-line"])
async def test_a_models_answer_that_never_ends_is_given_up(helper, endless, path):
    service = await start_capped(helper)
    toml = (helper.yard.root / "bots/helper/bot.toml").read_text()
    helper.yard.write("bots/helper/bot.toml", toml.replace(helper.model.url, endless + path))
    await until(lambda: "helper is at version" in service.log)
    assert (await helper.ask("hi")).state == "failed"
    await helper.telegram.sees("its answer is larger than 20 MB")


async def test_a_page_that_never_ends_is_given_up(endless):
    with pytest.raises(Unreadable, match="over the limit of 20 MB"):
        await fetch_page(endless)


async def test_web_fetch_gives_up_on_a_page_that_never_ends_or_expands_hugely(helper, endless):
    packer = zlib.compressobj(wbits=31)
    gigabyte = b"".join(packer.compress(MEGABYTE) for _ in range(1000)) + packer.flush()

    async def packed(request):
        kind = request.path.removeprefix("/")
        return web.Response(body=gigabyte, content_type=kind, headers={"Content-Encoding": "gzip"})

    helper.yard.write("bots/helper/tools.py", LOOPBACK_IS_PUBLIC)
    await start_capped(helper)
    async with RawTestServer(packed) as server:
        for url, most in [
            (endless, 3_000_000),
            (server.make_url("/text/html"), 3_000_000),
            (server.make_url("/application/pdf"), 20_000_000),
        ]:
            await helper.ask(f"read {url}", call("web_fetch", url=str(url)), say("Sorry."))
            assert f"over the limit of {most} bytes" in helper.results[-1]


async def test_a_script_cannot_pass_huge_arguments(helper):
    await start_capped(helper)
    for chars in (5_000_001, 100_000_000):
        code = f'write_file(path="a", text="x" * {chars})'
        await helper.ask("write", call("run_code", code=code), say("Sorry."))
        assert "may have up to 5000000 characters" in helper.results[-1]


def png_that_claims(side):
    header = b"IHDR" + struct.pack(">II", side, side) + (small := picture())[24:29]
    return small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]


async def test_a_file_that_expands_hugely_is_refused(helper):
    await start_capped(helper)
    text = workbook(A=[["x" * 30_000]] * 700)
    text = repacked(text, "noise", lambda _: os.urandom(200_000))  # It is then not packed too well.
    files = [
        ("just.png", png_that_claims(10_001), "pixels"),
        ("far.png", png_that_claims(1_000_000), "pixels"),
        ("text.xlsx", text, "more than 20,000,000 characters"),
        ("zip.xlsx", repacked(workbook(A=[[1]]), "a", lambda _: bytes(251 * 10**6)), "expands to"),
    ]
    for number, (name, data, cause) in enumerate(files, 2):
        helper.model.script(say("I cannot read it."))
        helper.telegram.send_document(name, data, mimetypes.guess_type(name)[0])
        await helper.ended(number)
        assert cause in last_user(helper.model.requests[-1]), name


def test_a_pipe_that_never_ends_is_refused(yard, model):
    yard.bot(model.toml)
    line = f'ulimit -d 600000; yes | "{BOTYARD}" ask helper -'
    done = subprocess.run(
        ["bash", "-c", line], cwd=yard.root, env=yard.environment(), capture_output=True, text=True
    )
    assert (done.returncode, model.requests) == (1, [])
    assert "has over 100,000 characters" in done.stderr


async def test_a_command_that_writes_without_end_is_cut_off(helper):
    await start_capped(helper, '[tools]\nauto = ["shell"]', top="shell = true")
    await helper.ask("go", call("shell", command="yes"), say("Sorry."))
    assert 1_000_000 < (await helper.facts(CallEnded))[-1].result_bytes < 1_001_000
    await helper.ask("go", call("shell", command="yes > a; wc -c < a; rm a"), say("Sorry."))
    assert "200000000" in helper.results[-1]
