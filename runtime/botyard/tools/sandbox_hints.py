"""Tells a model what to write instead, when its script fails at what the sandbox lacks."""

import re

from botyard.tools.spelling import function_name

MODULES = (
    "base64, bisect, collections, copy, csv, dataclasses, datetime, decimal, functools, hashlib, "
    "io, itertools, json, math, operator, random, re, statistics, string, time, typing, unicodedata"
)
_HINTS = {
    "ModuleNotFoundError": f"Nothing can be installed. Use plain Python and: {MODULES}. "
    "Tools are global functions and need no import.",
    "NameError": "Each script starts afresh, without the variables of earlier ones. "
    "Tools are global functions, with _ for any - or . in their names.",
    "TypeError: An asyncio.Future": "A tool is a plain function, and has run once it is called. "
    "Call tools in a loop, without asyncio.",
    "TypeError: the JSON object must be str": "A tool's structured result is already parsed.",
    "TypeError: (str|string) indices": "If that text is a tool's JSON, parse it with json.loads.",
    "TypeError: Monty does not support subclassing": "Use the built-in class as it is.",
    "ImportError|NotImplementedError|AttributeError: (module|'datetime)": "The sandbox has only "
    "a subset of Python and its modules. Write this part in a plainer way.",
}


def hint_for(error: str) -> str:
    """Returns a line to put under the traceback of `error`, which is "Type: message", or ""."""
    hint = next((hint for start, hint in _HINTS.items() if re.match(start, error)), "")
    meant = re.search(r'No tool is named "\w+"; did you mean "([^"]+)"', error)
    if meant and function_name(meant[1]) != meant[1]:
        hint = f"In a script that tool is {function_name(meant[1])}."
    return hint and f"\n[runtime] {hint}"
