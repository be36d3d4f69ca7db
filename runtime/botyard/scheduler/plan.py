"""The course of a scheduled run: its gate, then its fixed calls, then the model if it has one."""

import re

from botyard.agent.moves import AddCall, AskModel, EndRun, Move
from botyard.agent.run_state import Run
from botyard.facts import CallEnded
from botyard.messages import JobPlan, derive_id


def plan_job(plan: JobPlan, run: Run) -> Move:
    """Returns the next move of a job's run. Calls go one at a time, and a failure ends the run."""
    ask_model = AskModel(with_tools=plan.model != "once", output_schema=plan.output_schema)
    if run.replies:
        return ask_model
    fixed = [plan.gate, *plan.calls] if plan.gate else plan.calls
    ended = run.own_calls
    last = ended[-1] if ended else None
    if last and last.status == "failed" and run.ended[-2:][0].status == "proposed":
        last = run.ended[-2]  # That is what ended its script.
    if last and last.status == "proposed":
        return EndRun("done", "proposed", f"{last.tool} awaits approval.")
    if last and last.status != "done":
        return EndRun("failed", "call", f"{last.tool}: {_cause(last)}")
    if last and plan.gate and len(ended) == 1 and _is_unchanged(last.text, plan.gate_seen):
        return EndRun("done", "unchanged")
    if len(run.steps) < len(fixed):
        return AddCall(fixed[len(run.steps)])
    if plan.model != "none":
        return ask_model
    results = ended[1:] if plan.gate and plan.calls else ended
    texts = [call.text for call in results if not call.delegated]
    texts += (result.text.removeprefix("[runtime] ") for result in run.results)
    return EndRun("done", answer="\n\n".join(texts))


def _cause(call: CallEnded) -> str:
    """Whatever shows the notice has said that the run failed, so this says only why."""
    cause = re.sub(r"^The call failed[:.]", "", call.text)
    return cause.strip()[:500] or "it gave no reason"


def _is_unchanged(result: str, seen: str) -> bool:
    """A gate's first result counts as a change unless it is empty."""
    return derive_id(result) == seen if seen else result.strip() in ("", "[]")
