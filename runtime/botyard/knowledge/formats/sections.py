"""What every reader gives: stretches of text, each under the headings that lead to it."""

from dataclasses import dataclass

from botyard.documents import Unreadable
from botyard.text import one_line

_HEADING_CHARS = 200
MOST_PASSAGES = 100_000
_MOST_HEADING_BYTES = 20_000_000
_FEW_HEADING_BYTES = 100_000
_HEADINGS_TO_TEXT = 50


@dataclass(frozen=True, slots=True)
class Passage:
    headings: tuple[str, ...]
    """The headings above it as plain text, the outermost first."""
    text: str
    anchor: str = ""
    """What follows `#` in a link to its heading, not yet escaped."""
    page: int = 0
    """Its page in a PDF or its slide in a presentation, counted from 1."""


def within_limits(passages: list[Passage]) -> list[Passage]:
    """Raises `Unreadable` for a document that would take far more room in the index than it has.

    Each passage is indexed with all the headings above it, so a small file can expand hugely.
    """
    if len(passages) > MOST_PASSAGES:
        raise Unreadable(f"it has more than {MOST_PASSAGES:,} passages; divide it into several")
    text = sum(len(one.text.encode(errors="replace")) for one in passages)
    room = min(max(_FEW_HEADING_BYTES, _HEADINGS_TO_TEXT * text), _MOST_HEADING_BYTES)
    for one in passages:
        room -= len("".join([*one.headings, one.anchor]).encode(errors="replace"))
        if room < 0:
            raise Unreadable("its headings are too long for so many passages; shorten them")
    return passages


class Outline:
    """Gathers a document's sections from its headings and its text, in the order of reading."""

    def __init__(self, title: str = "") -> None:
        self._title = one_line(title, _HEADING_CHARS)
        self._open: list[tuple[int, str, str]] = []
        self._blocks: list[str] = []
        self._sections: list[Passage] = []
        self._page = 0
        self._is_bare = False
        """Nothing has followed the last heading yet."""

    def heading(self, level: int, text: str, anchor: str = "") -> None:
        """Begins a section. One without an anchor is reached by that of the section around it."""
        if not (text := one_line(text, _HEADING_CHARS)):
            return
        self._close(has_subsection=bool(self._open) and level > self._open[-1][0])
        self._open = [above for above in self._open if above[0] < level]
        self._open.append((level, text, anchor or (self._open[-1][2] if self._open else "")))
        self._is_bare = True

    def text(self, text: str) -> None:
        if text.strip():
            self._blocks.append(text.strip("\n").rstrip())

    def turn_to(self, page: int) -> None:
        self._close(has_subsection=True)
        self._page = page

    def sections(self) -> list[Passage]:
        self._close(has_subsection=False)
        return self._sections

    def _close(self, has_subsection: bool) -> None:
        headings = [text for _, text, _ in self._open]
        if self._title and self._title.casefold() not in map(str.casefold, headings[:1]):
            headings.insert(0, self._title)
        if self._is_bare and not (self._blocks or has_subsection):
            self._blocks.append(headings[-1])  # It may be all that there is to say.
        if self._blocks:
            anchor, text = self._open[-1][2] if self._open else "", "\n\n".join(self._blocks)
            self._sections.append(Passage(tuple(headings), text, anchor, self._page))
            self._blocks, self._is_bare = [], False
