import base64
import json

import pytest

from tests.support.model import last_user
from tests.support.waiting import until

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.mark.parametrize("download_seconds", [0, 1.2])
async def test_an_album_of_five_photos_with_one_caption_is_one_run(
    serve, telegram, model, download_seconds
):
    await serve()
    telegram.delay("getFile", download_seconds, times=5)
    for number in range(5):
        caption = "" if number else "compare these"
        telegram.send_photo(PNG + bytes([number]), caption, media_group_id="album")
        polls = len(telegram.calls)
        await until(lambda seen=polls: len(telegram.calls) > seen)
    await telegram.replies()
    [request] = map(json.dumps, model.requests)
    assert "compare these" in request
    assert all(base64.b64encode(PNG + bytes([n])).decode() in request for n in range(5))


async def test_a_paste_that_the_client_split_is_one_input(serve, telegram, model):
    await serve()
    telegram.say("a" * 4096)
    await until(lambda: not telegram.unconfirmed)
    telegram.say("the end")
    await telegram.replies()
    [request] = map(json.dumps, model.requests)
    assert "a" * 4096 in request
    assert "the end" in request


async def test_a_text_document_is_read(serve, telegram, model):
    await serve()
    telegram.send_document("notes.txt", b"the code is tulip", caption="what is the code?")
    await telegram.replies()
    seen = last_user(model.requests[0])
    assert all(words in seen for words in ("notes.txt", "the code is tulip", "what is the code?"))


async def test_a_voice_note_is_downloaded_and_answered(serve, telegram):
    await serve()
    voice = telegram.send_voice(b"OggS")["voice"]
    await telegram.replies()
    assert [call.params["file_id"] for call in telegram.called("getFile")] == [voice["file_id"]]


async def test_a_file_past_the_limit_is_refused_without_a_download(serve, telegram, model):
    await serve()
    telegram.say("", document={"file_id": "x", "file_name": "big.zip", "file_size": 10**9})
    await telegram.sees('"big.zip" is too large')
    assert not telegram.called("getFile")
    assert not model.requests


async def test_other_kinds_of_message_reach_the_model_in_words(serve, telegram, model):
    await serve()
    link = {"type": "text_link", "offset": 3, "length": 4, "url": "https://a.example/"}
    hidden = {"type": "hidden_user", "sender_user_name": "Eve"}
    earlier = telegram.new_message(1001, telegram.me, text="the sky is green")
    cases = [
        ("", {"sticker": {"emoji": "👍"}}, "[a sticker 👍]"),
        ("", {"location": {"latitude": 52.5, "longitude": 13.4}}, "[a location: 52.5, 13.4]"),
        ("", {"contact": {"first_name": "Ada", "phone_number": "+1"}}, "[a contact: Ada, +1]"),
        ("", {"poll": {"question": "Tea?", "options": [{"text": "yes"}]}}, "[a poll: Tea? (yes)]"),
        ("look", {"video": {"file_id": "v"}}, "[a video, which cannot be opened here]\nlook"),
        ("😀 this one", {"entities": [link]}, "😀 this (https://a.example/) one"),
        ("why?", {"reply_to": earlier}, "the sky is green"),
        ("why?", {"reply_to": earlier, "quote": {"text": "chosen words"}}, "chosen words"),
        ("/new", {"forward_origin": hidden}, "/new"),
        ("/etc/hosts is what?", {}, "/etc/hosts is what?"),
    ]
    for number, (text, fields, expected) in enumerate(cases, 1):
        telegram.say(text, **fields)
        await telegram.replies(number)
        assert expected in last_user(model.requests[number - 1])


async def test_an_edit_reaches_the_model_once_and_repeats_no_work(serve, telegram, model):
    await serve()
    message = telegram.say("pay Bob 100")
    await telegram.replies()
    edit = message | {"text": "pay Bob 10 euros", "edit_date": message["date"] + 1}
    telegram.push("edited_message", edit)
    telegram.push("edited_message", edit)
    telegram.say("well?")
    await telegram.replies(2)
    assert len(model.requests) == 2
    assert json.dumps(model.requests[1]).count("pay Bob 10 euros") == 1
