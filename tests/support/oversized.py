"""Inputs at, just past and far past their limits. `outcome` runs in a child process, under caps."""

import contextlib
import gzip
import io
import json
import os
from pathlib import Path

from botyard.bots.skill_sources import offers_in
from botyard.cli.moving import import_bot
from botyard.errors import BotyardError
from botyard.runtime import load_project
from botyard.store.backup import verify
from botyard_channels.email.body import TooMuch, read_body
from botyard_channels.email.quotes import own_words


def mail(kind, body):
    read = read_body(b"Content-Type: %s\n\n%s" % (kind, body))
    words = own_words(read.text, "Re: Hello", is_reply=True, mailbox="help@example.com")
    return f"read {words[-3:]!r} and {[len(file.data) for file in read.files]}"


def html(body):
    return mail(b"text/html", body)


def _write(folder, files):
    for name, text in files.items():
        (file := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)


def defined(name, text="", size=0):
    _write(".", {"bots/b/bot.toml": "", name: text})
    if size:
        os.truncate(name, size)
    bot = load_project(Path(), {}).bot()
    return f"loaded {list(bot.skills)} {bot.warnings}"


def skill(chars):
    head = "description: Helps.\n" + "a: b\n" * ((chars - 20) // 5)
    return defined("bots/b/skills/a/SKILL.md", f"---\n{head}---\n")


def offered(files=0, size=0):
    _write(
        "a", {"SKILL.md": "---\ndescription: Helps.\n---\n"} | {f"f{n}": "" for n in range(files)}
    )
    if size:
        os.truncate("a/f0", size)
    problems = []
    return f"offered {list(offers_in(Path.cwd(), problems))} {problems}"


def imported(files):
    _write("old", files)
    with contextlib.redirect_stdout(io.StringIO()) as report:
        import_bot(Path("old"), "b", dry_run=True, project=Path("new"))
    return report.getvalue()


def fan(first, line, ending):
    """Files of which each includes the next forty times."""
    names = [first, *(f"f{n}.{ending}" for n in range(5))]
    return {name: line(names[n + 1]) for n, name in enumerate(names[:-1])} | {names[-1]: "{}"}


def backup(start=b"", piece=b"x", megabytes=0, end=b"", header=True, damage=lambda data: data):
    """A gzip may have many members, so a huge one takes no time to make."""
    first = b'{"kind":"botyard-backup","format":1,"created":0}\n' if header else b""
    middle = gzip.compress(piece * 1_000_000) * megabytes
    data = gzip.compress(first + start) + middle + gzip.compress(end)
    return f"whole, with {verify(io.BytesIO(damage(data))).files} files"


FILE, END = b'{"kind":"file","name":"a","data":"', b'"}\n{"kind":"end"}\n'
DAMAGED = "damaged or cut short"
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
PIECES, DEEP = "over 100,000 lines and tags", "nested over 1,000 deep"
BASE64 = b"application/pdf\nContent-Transfer-Encoding: base64"

CASES = {
    "mail: the most tags": (lambda: html(b"<p>a@" * 99_999 + b"<p>end"), "read 'end'"),
    "mail: one tag more": (lambda: html(b"<p>" * 100_001), PIECES),
    "mail: 2 MB of tags": (lambda: html(b"<p>" * 666_000), PIECES),
    "mail: the most lines": (
        lambda: mail(b"text/plain", b"De:\n" * 100_000 + b"end"),
        "read 'end'",
    ),
    "mail: 2 MB of lines": (lambda: mail(b"text/plain", b"a@\n" * 666_000), PIECES),
    "mail: stray closing tags": (
        lambda: html(b"<b>" * 990 + b"</x>" * 99_000 + b"end"),
        "read 'end'",
    ),
    "mail: just too deep": (lambda: html(b"<b>" * 1001), DEEP),
    "mail: far too deep": (lambda: html(b"<b>" * 50_000 + b"</x>" * 50_000), DEEP),
    "mail: 39 MB of noisy base64": (
        lambda: mail(BASE64, (b"AA!" * 260 + b"\n") * 50_000),
        "[19500000]",
    ),
    "mail: far too large": (lambda: read_body(bytes(200_000_000)), "up to 40,000,000"),
    "definition: the largest": (lambda: defined("bots/b/AGENTS.md", "a" * 5_000_000), "loaded"),
    "definition: one byte more": (lambda: defined("bots/b/bot.toml", size=5_000_001), "than 5 MB"),
    "definition: 10 GB": (lambda: defined(".env", size=10**10), "than 5 MB"),
    "frontmatter: the longest": (lambda: skill(20_000), "loaded ['a']"),
    "frontmatter: just too long": (lambda: skill(20_005), "over 20,000 characters"),
    "frontmatter: 4 MB": (lambda: skill(4_000_000), "over 20,000 characters"),
    "skill: the most files": (lambda: offered(1999), "offered ['a']"),
    "skill: one file more": (lambda: offered(2000), "2,000 files and 50 MB"),
    "skill: just too large": (lambda: offered(1, 50_000_000), "2,000 files and 50 MB"),
    "skill: 10 GB": (lambda: offered(1, 10**10), "2,000 files and 50 MB"),
    "backup: a long true line": (lambda: backup(FILE, b"x", 40, END), "whole, with 1 files"),
    "backup: a foreign line": (lambda: backup(megabytes=10_000, header=False), "no Botyard backup"),
    "backup: an endless line": (lambda: backup(megabytes=10_000), DAMAGED),
    "backup: endless zeros": (lambda: backup(FILE, b"\0", 10_000, END), DAMAGED),
    "backup: an endless value": (lambda: backup(FILE, b"x", 700), DAMAGED),
    "backup: a wrong sum": (
        lambda: backup(FILE, b"x", 700, END, damage=lambda data: data[:-8] + bytes(8)),
        DAMAGED,
    ),
    "backup: a line past memory": (lambda: backup(FILE, b"x", 400, END), "does not fit"),
    "import: long YAML": (lambda: imported({"config.yaml": "a: b\n" * 60_001}), "over 300,000"),
    "import: 5 MB of YAML": (lambda: imported({"config.yaml": "a: b\n" * 10**6}), "over 300,000"),
    "import: YAML in a circle": (lambda: imported({"config.yaml": "&a {b: *a}"}), "over 64 deep"),
    "import: YAML's aliases": (lambda: imported({"config.yaml": ALIASES}), "over 200,000 values"),
    "import: long JSON5": (
        lambda: imported({"openclaw.json": "{" + "a: 1," * 20_000 + "}"}),
        "line 1, column 2: this is not JSON, and only up to 100,000 characters",
    ),
    "import: deep JSON": (
        lambda: imported({"openclaw.json": '{"a":' * 600 + "1" + "}" * 600}),
        "over 64 deep",
    ),
    "import: $include": (
        lambda: imported(
            fan("openclaw.json", lambda f: json.dumps({"$include": [f] * 40}), "json")
        ),
        "reads up to 10,000 files",
    ),
    "import: @path": (
        lambda: imported(fan("CLAUDE.md", lambda name: f"@{name}\n" * 40, "md")),
        "reads up to 10,000 files",
    ),
    "import: open comments": (
        lambda: imported({"MEMORY.md": "<!--" * 100_000 + "\n\n- Tea."}),
        "into notes: 1",
    ),
}
"""Each has its input, and words of what must come of it."""


def outcome(case, folder):
    os.chdir(folder)
    os.environ["HOME"] = str(folder)
    try:
        return CASES[case][0]()
    except (BotyardError, TooMuch) as refusal:
        return str(refusal)
