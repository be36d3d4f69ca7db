"""When a run is warned and when it is stopped. Counted from facts, so a crash resets nothing."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from botyard.agent.scene import Scene
from botyard.events import CallEnded, Noted

_UNKNOWN_TOOLS = "tools that do not exist"
_STEPS_TO_WARN = 3
_SHARE_TO_WARN = 0.2
_SUM_UP = "No tool can be called now. Tell the user briefly what is done and what is not."
_NOISE = re.compile(
    r"""(?ix)
    (?<!\d) \d{1,2}:\d\d:\d\d (?:[.,]\d+)?                            # a time of day
    | \b [0-9a-f]{8} (?:-[0-9a-f]{4}){3} - [0-9a-f]{12} \b | \b [0-9a-f]{16,} \b
    | \b 1\d{9} (?:\d{3}){0,3} (?:\.\d+)? \b                          # a Unix time
    | (?<![\d.]) \d+ (?:\.\d+)? \s? (?:ms|µs|ns|s|sec|seconds) \b
    | \b (?: (?:request|req|trace|correlation|span)[_\s-]?id | nonce | etag | timestamp
        | (?:elapsed|duration|took|latency|uptime) (?:_\w{1,12})? )
      ["']? \s? [:=] \s? ["']? [\w.:+-]+
    """
)
_MOST_NOISE = 8
"""A result with more such values is a listing of them, and they are its content."""


def failures(calls: Sequence[CallEnded]) -> Counter[str]:
    """Each tool's failures since it last worked."""
    counts: Counter[str] = Counter()
    for call in calls:
        tool = call.tool if call.known else _UNKNOWN_TOOLS
        counts[tool] = 0 if call.status in ("done", "proposed") else counts[tool] + 1
    return +counts


def calls_without_progress(calls: Sequence[CallEnded]) -> int:
    """How often one call has given one result since anything new came. This catches cycles too."""
    seen: set[tuple[str, str, str]] = set()
    repeats: Counter[tuple[str, str, str]] = Counter()
    for call in calls:
        if call.status in ("done", "proposed"):
            signature = (
                call.tool,
                json.dumps(call.args, sort_keys=True),
                _without_noise(call.text),
            )
            if signature in seen:
                repeats[signature] += 1
            else:
                seen.add(signature)
                repeats.clear()
    return max(repeats.values()) + 1 if repeats else 0


@lru_cache(maxsize=256)
def _without_noise(text: str) -> str:
    quiet, count = _NOISE.subn("~", text, _MOST_NOISE + 1)
    return quiet if count <= _MOST_NOISE else text


def review(scene: Scene) -> list[Noted]:
    """What the model must be told before its next step: warnings, or that the run is over."""
    if scene.run.stop:
        return []
    notes = [note for note in _notes(scene) if note.topic not in scene.run.topics]
    return [note for note in notes if note.stop][:1] or notes


def stopping(scene: Scene, reason: str) -> Noted:
    text = f"This run is stopped: {why_stopped(scene, reason)}. {_SUM_UP}"
    return Noted(run=scene.run.id, text=text, topic="stop", stop=reason)


def why_stopped(scene: Scene, reason: str) -> str:
    if reason == "failures":
        tool, count = failures(scene.run.ended).most_common(1)[0]
        return f"calls of {tool} failed {count} times"
    return {
        "no_progress": "it repeated the same calls without progress",
        "steps": f"it reached the limit of {scene.limits.steps} steps",
        "seconds": f"it reached the time limit of {scene.limits.seconds:g} seconds",
    }[reason]


def _notes(scene: Scene) -> Iterator[Noted]:
    run, rails, limits = scene.run, scene.bot.settings.guardrails, scene.limits
    channel = scene.bot.channels.get(scene.log.session.chat.channel)
    watched = channel is not None and channel.watched
    hard = rails.hard_stop or (rails.non_interactive_hard_stop and not watched)

    def warning(topic: str, text: str) -> Noted:
        return Noted(run=run.id, topic=topic, text=f"Warning: {text}")

    for tool, count in failures(run.ended).items():
        if hard and count >= rails.stop_after.failures:
            yield stopping(scene, "failures")
        elif count >= rails.warn_after.failures:
            advice = "Change your approach, or tell the user what is in the way."
            yield warning(f"failures:{tool}", f"calls of {tool} failed {count} times. {advice}")
    count = calls_without_progress(run.ended)
    if hard and count >= rails.stop_after.no_progress:
        yield stopping(scene, "no_progress")
    elif count >= rails.warn_after.no_progress:
        advice = "Use what you have, or do something else."
        yield warning(
            "no_progress", f"no progress; one call gave one result {count} times. {advice}"
        )

    steps_left = limits.steps - len(run.replies)
    if steps_left <= 0:
        yield stopping(scene, "steps")
    elif steps_left <= _STEPS_TO_WARN and run.replies:
        yield warning("steps", f"{steps_left} steps are left, this one included. Finish up.")
    if scene.seconds_left <= 0:
        yield stopping(scene, "seconds")
    elif scene.seconds_left <= limits.seconds * _SHARE_TO_WARN:
        yield warning("seconds", f"{scene.seconds_left:.0f} seconds are left. Finish up.")
