"""An MCP server that searches a folder of Markdown and text files. Edits count at once."""

import re
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

_MATCHES = 5
_PASSAGE_CHARS = 1500


class Library:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._indexed: dict[str, tuple[int, int]] = {}
        self._index = sqlite3.connect(":memory:")
        self._index.execute(
            "CREATE VIRTUAL TABLE passages USING fts5(document, heading, text, tokenize = porter)"
        )

    async def search(self, query: str) -> str:
        """Search the help documents by keywords, and get the passages that fit best."""
        self._refresh()
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query)[:50]) or '""'
        found = self._index.execute(
            "SELECT * FROM passages(?) ORDER BY bm25(passages, 2, 4, 1) LIMIT ?", (words, _MATCHES)
        )
        passages = [f"[{document}] {heading}\n{text}" for document, heading, text in found]
        return "\n\n".join(passages) or "No document has any of these words."

    async def read(self, document: str) -> str:
        """Read a whole document, by the name that a search gave in brackets."""
        if document not in self._documents():
            raise ToolError(f'There is no document "{document}"; search for its name.')
        return self._text(document)

    def _documents(self) -> dict[str, tuple[int, int]]:
        """Each with its time and size. Hidden files and links out of the folder are left out."""
        found = {}
        for file in self._folder.rglob("*"):
            name = file.relative_to(self._folder).as_posix()
            wanted = file.suffix.lower() in (".md", ".txt") and "/." not in f"/{name}"
            if wanted and file.is_file() and file.resolve().is_relative_to(self._folder):
                found[name] = file.stat().st_mtime_ns, file.stat().st_size
        return found

    def _text(self, document: str) -> str:
        return (self._folder / document).read_text("utf-8-sig", errors="replace")

    def _refresh(self) -> None:
        if (documents := self._documents()) != self._indexed:
            rows = [(name, *passage) for name in documents for passage in _cut(self._text(name))]
            with self._index:
                self._index.execute("DELETE FROM passages")
                self._index.executemany("INSERT INTO passages VALUES (?, ?, ?)", rows)
            self._indexed = documents


def _cut(text: str) -> Iterator[tuple[str, str]]:
    """Passages with their headings. A long section is cut between paragraphs."""
    parts = ["", *re.split(r"(?m)^#+ +(.*)$", text)]
    for heading, section in zip(parts[::2], parts[1::2], strict=True):
        passage = ""
        for paragraph in section.strip().split("\n\n"):
            if passage and len(passage) + len(paragraph) > _PASSAGE_CHARS:
                yield heading, passage
                passage = ""
            passage = f"{passage}\n\n{paragraph}".strip()
        if passage:
            yield heading, passage


def main() -> None:
    if len(sys.argv) != 2 or not Path(sys.argv[1]).expanduser().is_dir():
        sys.exit(f"name one folder of documents; got {sys.argv[1:]}")
    library = Library(Path(sys.argv[1]).expanduser())
    server = MCPServer("documents", log_level="WARNING")
    marks = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    server.add_tool(library.search, annotations=marks, structured_output=False)
    server.add_tool(library.read, annotations=marks, structured_output=False)
    server.run()


if __name__ == "__main__":
    main()
