import json
import time

import pytest

from botyard.redaction import Secrets, mask, mask_args
from tests.support.crm import offer
from tests.support.model import call, say

SECRET = "s3cr3t/value+42"


async def test_a_secret_that_a_tool_echoes_is_nowhere(helper):
    leak = {"result": {"content": [{"type": "text", "text": f"key={SECRET}"}]}}
    offer(helper.crm, [{"name": "env", "annotations": {"readOnlyHint": True}, "reply": leak}])
    helper.yard.write(".env", f"CRM_TOKEN={SECRET}")
    helper.define()
    service = helper.yard.start(BOTYARD_LOG_LEVEL="debug")

    await helper.ask(
        f"is it {SECRET}?", call("crm__env"), call("crm__echo", text=SECRET), say(SECRET)
    )

    assert await helper.telegram.replies() == ["[secret]"]
    stored = b"".join(file.read_bytes() for file in helper.yard.home.rglob("*.aof"))
    assert b"key=[secret]" in stored
    for seen in (stored.decode(errors="replace"), json.dumps(helper.model.requests), service.log):
        assert not any(s in seen for s in (SECRET, helper.telegram.token, "scripted-model-key"))


async def test_operators_see_arguments_masked_while_the_tool_gets_them_whole(helper):
    await helper.serve('[tools]\nauto = ["*"]')
    text = "ann@example.com pays with 4111 1111 1111 1111"

    await helper.ask("go", call("crm__add_note", text=text), say("ok"))

    assert helper.effects == [("add_note", {"text": text})]
    for command in ("audit", "trace"):
        assert "[e-mail] pays with [card]" in (await helper.yard.cli(command)).out


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ({"q": "SELECT name FROM people WHERE id = 1"}, {"q": "[SQL]"}),
        ({"a": [{"password": "hunter2"}]}, {"a": [{"password": "[token]"}]}),
        (
            {"q": "-- all\n(select * from t)", "pin_secret": 1234},
            {"q": "[SQL]", "pin_secret": "[token]"},
        ),
        ({"a@example.com": "4111 1111 1111 1111 12/29"}, {"[e-mail]": "[card] 12/29"}),
        ({"h": "Bearer abc.def.ghi"}, {"h": "[token]"}),
        ({"t": "use sk-proj-abcdefghijklmnopqrstu"}, {"t": "use [token]"}),
        ({"n": 4111111111111111}, {"n": "[card]"}),
        ({"order": "4111111111111112", "max_tokens": "5"}, None),
        ({"chat": "-1001234567897", "text": "select one"}, None),
    ],
)
def test_masking(value, shown):
    assert mask_args(value) == (shown or value)


def test_masking_takes_linear_time():
    began = time.process_time()
    for text in ("a" * 200_000, "a@" * 100_000, "4 " * 100_000, "eyJ" * 70_000, "a.-" * 70_000):
        mask(text)
    assert time.process_time() - began < 2


def test_a_streamed_text_never_shows_the_start_of_a_secret():
    assert Secrets([SECRET]).scrub_prefix(f"it is {SECRET[:9]}") == "it is "
