"""The provider `local`. A real model is used where BOTYARD_TEST_GGUF names one (tiny_model.py)."""

import hashlib
import os

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer

from botyard.models.protocol import UserMessage
from botyard.models.providers import check_model
from tests.models.asking import ask, failure

GGUF = os.environ.get("BOTYARD_TEST_GGUF")
needs_gguf = pytest.mark.skipif(not GGUF, reason="BOTYARD_TEST_GGUF names no model file")

COMMIT = "c" * 40
PARTS = ["small-q8_0-00001-of-00002.gguf", "small-q8_0-00002-of-00002.gguf"]
FILES = ["README.md", "mmproj-Q4_K_M.gguf", "small-Q4_K_M.gguf", "small-UD-Q4_K_M.gguf", *PARTS]


@pytest.fixture
async def hub(monkeypatch):
    """A Hugging Face hub with one repository, whose files are no models. Lists the downloads."""
    from huggingface_hub import constants

    fetched = []

    async def handle(request):
        if "/acme/small/" not in request.path + "/":
            return web.Response(status=404, headers={"X-Error-Code": "RepoNotFound"})
        if "/tree/" in request.path:
            entries = [{"type": "file", "path": n, "size": len(n), "oid": etag(n)} for n in FILES]
            return web.json_response(entries)
        name = request.path.rpartition("/")[2]
        if request.method == "GET":
            fetched.append(name)
        return web.Response(text=name, headers={"X-Repo-Commit": COMMIT, "ETag": etag(name)})

    def etag(name):
        return hashlib.sha1(name.encode()).hexdigest()

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    async with LoopbackServer(app) as server:
        url = f"http://127.0.0.1:{server.port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield fetched


async def test_one_quantization_is_downloaded_once_and_never_by_the_doctor(hub, connect):
    model = connect(provider="local", name="acme/small")
    assert (await check_model(model), hub) == ("", [])
    for _ in range(2):
        assert "small-Q4_K_M.gguf could not be loaded" in str(await failure(model))
    await connect(provider="local", name="acme/small:Q8_0").prepare()
    assert hub == ["small-Q4_K_M.gguf", *reversed(PARTS)]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("acme/small:Q2_K", "acme/small has no GGUF file for Q2_K"),
        ("acme/other", "acme/other could not be downloaded"),
        ("qwen", "neither a .gguf file nor a repository"),
        ("gone.gguf", "There is no model file"),
    ],
)
async def test_a_model_that_cannot_be_had_says_why(hub, connect, name, complaint):
    error = await failure(connect(provider="local", name=name))
    assert error.kind == "unusable"
    assert complaint in str(error)


@needs_gguf
async def test_llama_cpp_counts_tokens_and_reports_an_overflow(connect):
    model = connect(provider="local", name=GGUF, context_window=512)
    reply = await ask(model, UserMessage("Capital of France?"), tools=())
    assert "Paris" in reply.text and reply.usage.input > 0
    assert (await failure(model, UserMessage("word " * 2000))).kind == "overflow"


@needs_gguf
async def test_a_real_model_answers_through_the_command(yard):
    yard.bot("[model]", 'provider = "local"', f'name = "{GGUF}"', "max_tokens = 60")
    done = await yard.cli("ask", "helper", "What is the capital of France?")
    assert done.code == 0, done.err
    assert "Paris" in done.out
