"""The part of a run that needs no model: a job's gate and fixed calls, or an approved proposal."""

import json
from typing import Any

from botyard.agent.ending import end_run
from botyard.agent.scene import Scene, Workshop
from botyard.chat import derive_id
from botyard.events import Call, Heard, Replied, RunMoved
from botyard.inputs import FixedCall
from botyard.tools.builtin.delegation import DELEGATE


def fixed_step(run: str, step: int, call: FixedCall) -> Replied:
    arguments = json.dumps(call.args, ensure_ascii=False)
    return Replied(run=run, calls=(Call(derive_id(run, step, 0), call.tool, arguments),))


async def advance_task(scene: Scene, workshop: Workshop) -> bool:
    """Takes the run's next step that needs no model. False when it is the model's turn."""
    run, task = scene.run, scene.run.start.task
    if run.delegated and not run.replies:
        await scene.log.record([RunMoved(run=run.id, state="waiting")])
        return True
    if run.start.approved:  # a receipt tells of a write, but what was read needs the model
        was_read = run.ended[0].status == "done" and not run.ended[0].write
        if was_read and scene.admitted and not (run.scheduled or run.lineage.sessions):
            return False
        await end_run(scene, workshop, "done", "proposal")
        return True
    if task is None or run.replies:
        return False
    fixed = [*([task.gate] if task.gate else []), *task.calls]
    last = run.ended[-1] if run.ended else None
    if last and last.status == "proposed":
        await end_run(scene, workshop, "done", "proposed", notice=f"{last.tool} awaits approval.")
    elif last and last.status != "done":
        notice = f"The call of {last.tool} ended as {last.status}: {last.text[:500]}"
        await end_run(scene, workshop, "failed", "call", notice=notice)
    elif last and task.gate and len(run.ended) == 1 and _is_unchanged(last.text, task.gate_seen):
        await end_run(scene, workshop, "done", "unchanged")
    elif (done := len(run.steps)) < len(fixed):  # one at a time: a failure stops the rest
        await scene.log.record([fixed_step(run.id, done, fixed[done])])
    elif task.model == "none":
        results = run.ended[1:] if task.gate and task.calls else run.ended
        heard = (entry.fact for entry in scene.log.state.entries if isinstance(entry.fact, Heard))
        texts = [call.text for call in results if call.tool != DELEGATE]
        texts += (fact.message.text for fact in heard if fact.message.receipt)
        await end_run(scene, workshop, "done", answer="\n\n".join(texts))
    else:
        return False
    return True


def _is_unchanged(result: str, seen: str) -> bool:
    """A gate's first result is news unless it is empty."""
    return derive_id(result) == seen if seen else result.strip() in ("", "[]")


def fit_output(text: str, schema: dict[str, Any]) -> str:
    """The JSON in an answer. Raises ValueError, saying how it misses the schema."""
    from jsonschema import Draft202012Validator
    from referencing import Registry

    bare = text.strip().removeprefix("```json").strip("`").strip()
    for error in Draft202012Validator(schema, registry=Registry()).iter_errors(json.loads(bare)):
        raise ValueError(f"{error.json_path}: {error.message[:300]}")
    return bare
