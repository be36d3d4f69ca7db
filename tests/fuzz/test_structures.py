"""A damaged stream, mail or backup is read or refused in its stated way, and fails in no other."""

import gzip
import io
import json
from contextlib import suppress
from email.message import EmailMessage
from pathlib import Path

import pytest

from botyard.errors import BotyardError
from botyard.models.anthropic_messages import AnthropicModel
from botyard.models.chat_completions import ChatModel
from botyard.models.failures import Failure
from botyard.models.openai_responses import ResponsesModel
from botyard.models.protocol import ModelError, Reply
from botyard.models.reasoning import Words
from botyard.store.backup.contents import verify
from botyard.store.codec import decode, encode
from botyard_channels.email.body import TooMuch, read_body
from botyard_channels.email.headers import Header
from botyard_channels.email.vouching import why_unproven
from tests.support import fuzzing
from tests.support.anthropic_model import ScriptedAnthropic
from tests.support.model import ScriptedModel, calls
from tests.support.responses_model import ScriptedResponses

pytestmark = fuzzing.MARKS
FORMATS = {
    ChatModel: ScriptedModel,
    AnthropicModel: ScriptedAnthropic,
    ResponsesModel: ScriptedResponses,
}
REQUEST = {
    "messages": [],
    "stream_options": {"include_usage": True},
    "include": ["reasoning.encrypted_content"],
}
MAIL_WORDS = [
    *[
        b"\r\n",
        b"\r\n\r\n",
        b"\r\n ",
        b'"',
        b"(",
        b"<",
        b";",
        b"=?utf-7?q?+2D0-?=",
        b"=?x?b?",
        b"*",
    ],
    *[b"*0*=utf-16''%", b"charset=idna;", b"Content-Type: message/rfc822\r\n", b"\xff", b"\0"],
    *[b"Content-Transfer-Encoding: x-uuencode\r\n", b"Content-Type: multipart/mixed\r\n"],
]


@pytest.mark.parametrize("model", FORMATS)
def test_a_stream_gives_a_reply_that_can_be_stored_or_an_error(model):
    step = calls(("lookup", {"name": "Ann"}), text="One moment.", chunks=2, thought="Hm.")
    events = list(FORMATS[model]().events(REQUEST, step))

    def check(rng):
        reader = model.reader("scripted", Words(lambda piece: piece.encode()), frozenset())
        with suppress(Failure, ModelError):
            for event in fuzzing.altered(rng, events):
                reader.read(event if event == "[DONE]" else json.dumps(event))
            reply = reader.reply()
            assert decode(Reply, encode(reply)).calls == reply.calls
            assert not reply.usage or min(reply.usage.input, reply.usage.output) >= 0

    fuzzing.fuzz(check)


def test_a_damaged_mail_is_read():
    mail = EmailMessage()
    mail["Authentication-Results"] = "mx.example.com; dmarc=pass header.from=example.org"
    mail["Received"] = "by mx.example.com; Mon, 4 Jan 2027 09:00:00 +0100"
    mail["From"], mail["Subject"] = "Änn <ann@example.org>", "Grüße"
    mail["Message-ID"], mail["References"] = "<2@example.org>", "<1@example.org>"
    mail.set_content("Grüße\n> before", charset="latin-1")
    mail.add_alternative("<p>Grüße</p>", subtype="html", cte="base64")
    mail.add_attachment(b"1,2", maintype="text", subtype="csv", filename="größe.csv")
    for number, part in enumerate(one for one in mail.walk() if one.is_multipart()):
        part.set_boundary(f"boundary-{number}")
    whole = mail.as_bytes()

    def check(rng):
        raw = fuzzing.damaged(rng, whole, MAIL_WORDS)
        header = Header(raw)
        said = [header.key, header.subject, header.name, header.why_automatic()]
        said += [why_unproven(header, ["mx.example.com"]), str(header.received)]
        with suppress(TooMuch):
            body = read_body(raw)
            said += [body.text, *(file.name for file in body.files)]
        "".join(said).encode()

    fuzzing.fuzz(check, also=[118924])  # Base64 with a stray byte, in the charset "idna".


def test_a_damaged_backup_is_read_whole_or_refused():
    packed = (Path(__file__).parents[1] / "fixtures/format-2.backup").read_bytes()
    lines = gzip.decompress(packed).splitlines()
    whole = verify(io.BytesIO(packed))

    def check(rng):
        with suppress(BotyardError):
            assert verify(io.BytesIO(fuzzing.damaged(rng, packed))) == whole
        line = json.dumps(fuzzing.altered(rng, json.loads(rng.choice(lines)))).encode()
        with suppress(BotyardError):
            verify(io.BytesIO(gzip.compress(b"\n".join([lines[0], line, lines[-1]]))))

    fuzzing.fuzz(check)
