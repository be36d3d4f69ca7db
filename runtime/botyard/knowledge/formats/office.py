"""Finds the sections in what `botyard.documents` has read. It runs in a child process."""

import re
from collections import defaultdict

from botyard.documents import Document
from botyard.documents.document import NO_TEXT
from botyard.knowledge.formats.cutting import cut, under_head
from botyard.knowledge.formats.markdown import add_markdown
from botyard.knowledge.formats.sections import Outline, Passage, within_limits

_CELL = re.compile(r'(?:"[^"]*"|[^,;\t"])+')
_TOP_ROWS = 12
_TITLE_BYTES = 300


def read_parts(document: Document, bookmarks: list[tuple[int, int, str]]) -> list[Passage]:
    return within_limits(_passages(document, bookmarks))


def _passages(document: Document, bookmarks: list[tuple[int, int, str]]) -> list[Passage]:
    first = document.parts[0]
    if document.sheets:
        shown = (part for part in document.parts if not part.label.endswith(", hidden"))
        return [one for part in shown for one in read_rows(part.text, _sheet_name(part.label))]
    if first.label.startswith("Page"):
        return cut(_pages(document, bookmarks))
    sections = []
    for number, part in enumerate(document.parts, 1):
        if not part.label.endswith(", hidden"):
            outline = Outline()
            outline.turn_to(number if part.label else 0)
            add_markdown(outline, part.text, None)
            sections += outline.sections()
    return cut(sections)


def read_rows(text: str, name: str = "") -> list[Passage]:
    """Splits CSV. Each passage begins with the row that names the columns, and a title above it."""
    lines = text.strip().split("\n")
    at = _names_row(lines)
    above, rows = "".join(f"{line}\n" for line in lines[:at]), "\n".join(lines[at + 1 :])
    pieces: list[str] = []
    if len(above.encode()) > _TITLE_BYTES:
        pieces, above = [*under_head("", above)], ""
    head = above + lines[at]
    pieces += under_head(f"{head}\n", rows) if rows else under_head("", head)
    return [Passage((name,) if name else (), piece) for piece in pieces]


def _names_row(lines: list[str]) -> int:
    """Returns the first row that fills most columns, as a title or a note above it does not."""
    filled = [len(_CELL.findall(line)) for line in lines[:_TOP_ROWS]]
    return next((at for at, cells in enumerate(filled) if 2 * cells > max(filled)), 0)


def _sheet_name(label: str) -> str:
    return label[7:-1] if label.startswith('Sheet "') else label


def _pages(document: Document, bookmarks: list[tuple[int, int, str]]) -> list[Passage]:
    """A section begins at the line that shows its bookmark's title, or else with the page."""
    outline, on_page = Outline(), defaultdict(list)
    for page, level, title in bookmarks:
        on_page[page].append((level, title))
    for page, part in enumerate(document.parts, 1):
        outline.turn_to(page)
        text = part.text.removeprefix(NO_TEXT)
        for level, title in on_page[page]:
            words = r"\s*".join(map(re.escape, title.split()))
            if line := re.search(rf"(?im)^[\d. ]{{0,20}}{words} *$", text):
                outline.text(text[: line.start()])
                text = text[line.end() :]
            outline.heading(level, title)
        outline.text(text)
    return outline.sections()
