"""Short wordings for listings and prompts."""


def one_line(text: str, width: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def elapsed(seconds: float) -> str:
    for unit, size, least in (("h", 3600, 5400), ("min", 60, 90), ("s", 1, 1)):
        if seconds >= least:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1000:.0f} ms"
