"""Measures tool search: recall on the ToolE queries, and the time of a search over 5,000 tools.

DATA is a folder with toole-tools.json, a list of {"name", "description"}, and toole-queries.jsonl,
lines of {"query", "tool", "split"}. ToolE comes from github.com/HowieHwong/MetaTool (MIT).
Tune on the dev split; the test split is for reporting.
"""

import argparse
import json
import random
import statistics
import time
from pathlib import Path

from botyard.tools.search import Index


def report_recall(tools, queries, semantic):
    index = Index(tools, semantic=semantic)
    found = [(query["tool"], index.search(query["query"], 10)) for query in queries]
    for k in (1, 5, 10):
        hits = sum(tool in ranking[:k] for tool, ranking in found)
        print(f"recall@{k:<2}  {hits / len(found):.3f}  ({hits} of {len(found)})")


def report_time(tools, queries, semantic, size):
    """Each made-up tool joins two real descriptions, so words are as common as in real ones."""
    choose, names, texts = random.Random(0), list(tools), list(tools.values())
    catalog = {
        f"server{n // len(names)}__{names[n % len(names)]}": " ".join(choose.sample(texts, 2))
        for n in range(size)
    }
    began = time.perf_counter()
    index = Index(catalog, semantic=semantic)
    print(f"indexing {size} tools  {time.perf_counter() - began:.2f} s")
    times = []
    for query in queries:
        began = time.perf_counter()
        index.search(query["query"], 5)
        times.append((time.perf_counter() - began) * 1000)
    p99 = statistics.quantiles(times, n=100)[98]
    print(f"a search  median {statistics.median(times):.1f} ms, p99 {p99:.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--semantic", action="store_true", help="needs the semantic extra")
    parser.add_argument("--tools", type=int, default=5000, help="how many to time; 0 skips that")
    args = parser.parse_args()

    listed = json.loads((args.data / "toole-tools.json").read_text("utf-8"))
    tools = {tool["name"]: tool["description"] for tool in listed}
    with (args.data / "toole-queries.jsonl").open(encoding="utf-8") as lines:
        queries = [query for query in map(json.loads, lines) if query["split"] == args.split]
    report_recall(tools, queries, args.semantic)
    if args.tools:
        report_time(tools, queries, args.semantic, args.tools)


if __name__ == "__main__":
    main()
