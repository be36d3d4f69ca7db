"""No text makes a renderer or a reader fail or take long, and every part fits its platform."""

from contextlib import suppress

import pytest

from botyard.agent import markup
from botyard.documents.document import Unreadable
from botyard.gateway.splitting import split_markdown, split_plain, utf16_len
from botyard.knowledge.formats.html import read_html
from botyard.knowledge.passages import split_text
from botyard.models.reasoning import without_reasoning
from botyard.redaction import mask, mask_args
from botyard.web.console.markdown import markdown
from botyard_channels.discord import formatting
from botyard_channels.email.html_text import TooDeep, html_text
from botyard_channels.email.quotes import own_words
from botyard_channels.entities import render
from botyard_channels.slack import blocks, words
from botyard_channels.telegram.parts import fitted
from tests.support import fuzzing

pytestmark = fuzzing.MARKS


def telegram(text):
    for part in fitted(*render(text)):
        assert part.text.strip() and utf16_len(part.text) <= 4096 and len(part.entities) <= 100
        part.text.encode()
        for entity in part.entities:
            assert 0 <= entity["offset"] < entity["offset"] + entity["length"]
            assert entity["offset"] + entity["length"] <= utf16_len(part.text)


def discord(text):
    for split in (formatting.markdown, formatting.plain, formatting.exact):
        assert all(part.strip() and len(part) <= 2000 for part in split(text))


def slack(text):
    assert all(len(blocks.body(part)["blocks"]) <= 50 for part in blocks.reply(text))
    words.plain(text, {})


def console(text):
    page = markdown(text)
    assert "<div>" not in page and "<!--" not in page


def splitting(text):
    assert "".join("".join(split_plain(text, 100)).split()) == "".join(text.split())
    assert all(utf16_len(part) <= 100 for part in split_markdown(text, 100))


def replies(text):
    markup.clean(without_reasoning(text), {"lookup"})
    markup.preview(text)
    markup.unwrapped(text)


def masking(text):
    assert "a@b.co" not in mask(f"{text} a@b.co")
    mask_args({"query": text})


def knowledge(text):
    for name in ("a.md", "a.mdx", "a.rst", "a.txt", "a.csv"):
        with suppress(Unreadable):
            assert all(len(one.text) <= 4000 for one in split_text(name, text.encode()) or ())
    with suppress(Unreadable):
        read_html(text)


def mail_text(text):
    with suppress(TooDeep):
        own_words(html_text(text), "Re: Hello", is_reply=True)
    own_words(text, "Hello", is_reply=False)


CHECKS = [telegram, discord, slack, console, splitting, replies, masking, knowledge, mail_text]
HARD_SEEDS = [4913, 2944, 34668, 21804]
"""Two addresses joined by a hyphen, 18,000 backticks or tildes, an address after a long word."""


@pytest.mark.slow
@pytest.mark.parametrize("check", CHECKS)
def test_any_text_is_handled(check):
    fuzzing.fuzz(lambda rng: check(fuzzing.text(rng)), also=HARD_SEEDS)
