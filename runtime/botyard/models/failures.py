"""Turns what a provider says went wrong into what the loop should do about it."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from botyard.models.protocol import ModelError

_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context length|exceeds? the context window|context limit"
    r"|maximum prompt length|input token count|exceed_context_size_error|prompt is too long"
    r"|context_window_exceeded|reduce the length of the messages"
)
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit balance|insufficient (credits|balance)|billing_\w*(error|limit)"
    r"|spending limit|specified api usage limits"
)
_BAD_KEY = re.compile(r"api[ _]key (is )?(not valid|invalid)|(incorrect|invalid|valid).api.key")
_NO_MODEL = re.compile(
    r"model_not_found|model_decommissioned|model not (found|exist)|not a valid model"
    r"|does not support tools"
)
_BUSY = re.compile(r"tool_use_failed")  # Groq: the model botched a call, and may not next time

# An error inside a stream has no HTTP status, only one of these or a number.
_STATUS = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
}


class Failure(Exception):
    """An error from the provider, as a response or, with status 200, inside a stream."""

    def __init__(self, status: int, body: object, headers: Mapping[str, str] | None = None) -> None:
        error = _innermost(body)
        codes = (str(error.get("code")), str(error.get("type")))
        self.in_stream = status == 200
        if self.in_stream:
            known = (int(code) if code.isdecimal() else _STATUS.get(code) for code in codes)
            status = next(filter(None, known), 500)
        self.status = status
        self.message = " ".join(str(error.get("message") or f"HTTP {status}").split())
        self.text = json.dumps(error).lower()
        """All that the provider said, to search in."""
        self.retry_after = _retry_after(headers or {})

    def error(self, model: str, key: str) -> ModelError:
        """What to tell the loop, with `key` left out should the provider have repeated it."""
        said = (self.message.replace(key, "[secret]") if len(key) > 5 else self.message)[:300]
        if self.status == 402 or _NO_CREDIT.search(self.text):
            return ModelError("unusable", f"The account for {model} is out of credit: {said}")
        if self.status == 413 or (self.status != 429 and _OVERFLOW.search(self.text)):
            return ModelError("overflow", f"The conversation is too long for {model}: {said}")
        if self.status in (408, 409, 429) or self.status >= 500 or _BUSY.search(self.text):
            return ModelError("transient", f"{model} is not available: {said}", self.retry_after)
        if self.status in (401, 403) or _BAD_KEY.search(self.text):
            return ModelError("unusable", f"The key for {model} was not accepted: {said}")
        if self.status in (404, 405) or self.status < 400 or _NO_MODEL.search(self.text):
            return ModelError("unusable", f"Check the name and base_url of {model}: {said}")
        return ModelError("rejected", f"{model} refused the request: {said}")


def _innermost(body: object) -> dict[str, Any]:
    match body:
        case [first, *_]:  # Gemini
            return _innermost(first)
        case {"error": dict() as error}:
            return error
        case {"error": str() as message}:  # xAI, Ollama
            return {"message": message}
        case {"detail": detail}:
            return {"message": detail}
        case dict():
            return body
        case str() if not body.lstrip().startswith("<"):
            return {"message": body}
    return {}


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        seconds = float(headers.get("retry-after", ""))
    except ValueError:
        return None
    return seconds if 0 <= seconds < math.inf else None
