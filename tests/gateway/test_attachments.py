import io

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from botyard.agent import attachments
from botyard.chat import Person
from botyard.cli.service import load_project
from botyard.inputs import Message
from tests.support.model import last_user


def pdf(*pages, password=None):
    writer, file = PdfWriter(), io.BytesIO()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    for text in pages:
        page, content = writer.add_blank_page(200, 200), ContentStream(None, None)
        fonts = DictionaryObject({NameObject("/F1"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        content.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    if password:
        writer.encrypt(password)
    writer.write(file)
    return file.getvalue()


@pytest.fixture
def read(yard, model, store):
    """Reads files, each given as name, type and bytes. Returns their texts and the notices."""

    async def run(*files, table=""):
        yard.bot(model.toml, table)
        bot = load_project(yard.root, {}).bot("helper")
        stored = tuple([await store.blobs.attach(file[0], *file) for file in files])
        message = Message("m", Person("telegram:1001"), "", attachments=stored)
        message, notices = await attachments.read_attachments(message, bot, store)
        return [file.text for file in message.attachments], notices

    return run


@pytest.fixture
async def transcriber():
    """An endpoint that hears a file's bytes as its words. Gives its table for bot.toml."""

    async def transcribe(request):
        form = await request.post()
        with form["file"].file as file:
            words = file.read().decode()
        if request.headers["Authorization"] != "Bearer voice-key" or words == "overload":
            return web.Response(status=500)
        return web.json_response({"text": f"{form['model']} {form['file'].filename}: {words}"})

    app = web.Application()
    app.router.add_post("/v1/audio/transcriptions", transcribe)
    async with TestServer(app) as server:
        yield f'[transcription]\nbase_url = "{server.make_url("/v1")}"\napi_key = "voice-key"'


async def test_text_and_pdfs_are_read_and_images_left_alone(read):
    texts, notices = await read(
        ("a.csv", "application/octet-stream", "\ufeffGrüße,1".encode()),
        ("b.pdf", "application/pdf", pdf("Page one", "Page two")),
        ("c.png", "image/png", b"\x89PNG\0"),
    )
    assert (texts, notices) == (["Grüße,1", "Page one\n\nPage two", None], [])


@pytest.mark.parametrize(
    ("name", "media_type", "data", "cause"),
    [
        ("a.zip", "application/zip", b"PK\3\4\0\0", "none of these"),
        ("a.pdf", "application/pdf", b"%PDF-1.4 nonsense", "damaged"),
        ("a.pdf", "application/pdf", pdf("Secret", password="open"), "password"),
        ("a.pdf", "application/pdf", pdf(""), "no text"),
        ("a.oga", "audio/ogg", b"OggS", "no transcription"),
    ],
    ids=["zip", "damaged", "locked", "scan", "voice"],
)
async def test_the_user_and_the_model_learn_why_a_file_was_not_read(
    read, name, media_type, data, cause
):
    [text], [notice] = await read((name, media_type, data))
    assert cause in text and cause in notice and name in notice


async def test_what_is_cut_says_so(read, monkeypatch):
    monkeypatch.setattr(attachments, "TEXT_CHARS", 12)
    texts, notices = await read(
        ("a.txt", "text/plain", b"12345"), ("b.pdf", "application/pdf", pdf(*["A whole page"] * 3))
    )
    assert texts == ["12345", "A whole\n[Cut here: only the first 7 characters are shown.]"]
    assert notices == ['I read only the first 7 characters of "b.pdf".']


async def test_a_slow_pdf_is_given_up(read, monkeypatch):
    monkeypatch.setattr(attachments, "PDF_SECONDS", 0)
    _, [notice] = await read(("a.pdf", "application/pdf", pdf("Slow")))
    assert "takes more than" in notice


async def test_a_voice_note_reaches_the_model_as_words(transcriber, serve, telegram, model):
    await serve(transcriber)
    telegram.send_voice(b"call Ada")
    await telegram.replies(1)
    assert "whisper-1 audio.ogg: call Ada" in last_user(model.requests[0])


async def test_a_failed_transcription_is_told(read, transcriber):
    _, [notice] = await read(("a.oga", "audio/ogg", b"overload"), table=transcriber)
    assert "transcription failed" in notice
