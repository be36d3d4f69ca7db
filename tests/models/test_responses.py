from tests.models.asking import HI, answered, ask
from tests.support.model import fail, raw, say

REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed:1"}


async def test_reasoning_and_phases_return_in_order_and_nothing_is_stored(responses, connect):
    model = connect(responses)
    call = {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": "{}"}
    words = {"type": "message", "phase": "commentary", "content": [{"text": "Checking."}]}
    output = [REASONING, words, call, REASONING | {"id": "rs_led_to_nothing"}]
    responses.script(raw({"type": "response.completed", "response": {"output": output}}))
    await ask(model, HI, *answered(await ask(model)))
    body = responses.requests[1]
    said = {"role": "assistant", "content": "Checking.", "phase": "commentary"}
    assert body["input"][1:4] == [REASONING, said, call]
    assert (body["store"], body["tools"][0]["strict"]) == (False, False)


async def test_reasoning_that_can_no_longer_be_read_is_dropped(responses, connect):
    model = connect(responses)
    responses.script(say("One.", thought="x"), fail(400, "The encrypted content is invalid"))
    await ask(model, HI, *answered(await ask(model)), HI)
    assert ["sealed" in str(body) for body in responses.requests] == [False, True, False]


async def test_a_model_that_does_not_reason_is_not_asked_for_reasoning(responses, connect):
    responses.script(fail(400, "Encrypted content is not supported with this model."))
    await ask(connect(responses))
    assert ["include" in body for body in responses.requests] == [True, False]
