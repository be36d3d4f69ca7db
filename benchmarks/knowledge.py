"""Measures the search of knowledge: its recall, and its speed with 10,000 documents.

DATA is a folder with desk-passages.jsonl, lines of {"id", "text"}, and desk-questions.jsonl, lines
of {"question", "earlier", "passages", "split"}. They come from MTRAG-UN (Apache-2.0), at
github.com/IBM/mt-rag-benchmark. Tune on the dev split; the test split is for reporting.
"""

import argparse
import asyncio
import json
import random
import re
import statistics
import tempfile
import time
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.rig import machine, rig
from botyard.bots.disk import Disk
from botyard.bots.knowledge_settings import Knowledge
from botyard.knowledge.embedding import require_extra
from botyard.knowledge.library import Library

METHODS = {"words": "lexical", "meaning": "semantic", "rerank": "semantic"}
RERANKED = 12


def lines(file):
    with file.open(encoding="utf-8") as opened:
        return [json.loads(line) for line in opened]


def library(bot_folder, home, method):
    settings = Knowledge(search=METHODS[method]).located(Disk(bot_folder), bot_folder)
    require_extra(settings)
    return Library("helper", settings, home)


def spread(seconds):
    p99 = statistics.quantiles(seconds, n=100, method="inclusive")[98]
    figures = (1000 * one for one in (statistics.median(seconds), p99, max(seconds)))
    return "median {:.1f} ms, p99 {:.1f} ms, longest {:.1f} ms".format(*figures)


def conversations(questions):
    """Returns what is said before each question, the latest first, in each of three cases."""
    own = [question["earlier"][::-1] for question in questions]
    half = len(own) // 2
    return {
        "alone": [()] * len(own),
        "in its conversation": own,
        "after a change of subject": own[half:] + own[:half],
    }


async def search(shelf, query, earlier, reranker):
    found = await shelf.search(query, shelf.indexers, RERANKED, earlier)
    assert not found.notices, found.notices
    if reranker:
        return sorted(found.hits, key=lambda hit: -reranker.score(query, hit.text))
    return found.hits


async def recall(passages, questions, methods):
    """Each passage is a Markdown file, and a hit is right if it comes from a labelled one."""
    questions = [question for question in questions if question["passages"]]
    with tempfile.TemporaryDirectory(prefix="botyard-bench-") as name:
        folder = Path(name)
        (folder / "knowledge").mkdir()
        ids = {f"{number}.md": passage["id"] for number, passage in enumerate(passages)}
        for path, passage in zip(ids, passages, strict=True):
            (folder / "knowledge" / path).write_text(passage["text"], "utf-8")
        for method in methods:
            shelf, cases, reranker = library(folder, folder, method), conversations(questions), None
            if method == "rerank":  # It reads only the question.
                reranker = resolve_name("benchmarks.reranker:Reranker")()
                cases = {"alone": cases["alone"]}
            began = time.process_time()
            await shelf.update()
            indexing = time.process_time() - began
            print(f"{method}: {len(questions)} questions, {indexing:.1f} s of CPU to index")
            for case, said in cases.items():
                ranks, times = [], []
                for question, earlier in zip(questions, said, strict=True):
                    began = time.process_time()
                    hits = await search(shelf, question["question"], earlier, reranker)
                    times.append(time.process_time() - began)
                    ranks.append([ids[hit.place.path] in question["passages"] for hit in hits])
                at = {k: sum(any(rank[:k]) for rank in ranks) for k in (1, 5)}
                shares = ", ".join(f"at {k} {n / len(ranks):.3f} ({n})" for k, n in at.items())
                print(f"  {case}: recall {shares}; CPU a search: {spread(times)}")


def write_documents(folder, passages, count):
    """Each has four sections, of sentences that stand together in a real passage."""
    choose, size = random.Random(0), 0
    texts = [re.split(r"(?<=[.?!]) ", " ".join(passage["text"].split())) for passage in passages]
    for number in range(count):
        parts = [f"# Article {number}"]
        for sentences in choose.sample(texts, 4):
            start = choose.randrange(max(1, len(sentences) - 6))
            text = " ".join(sentences[start : start + 7])[:1200]
            parts += [
                f"## {' '.join(choose.choices(re.findall('[A-Za-z]+', text) or 'a', k=3))}",
                text,
            ]
        file = folder / f"part-{number % 100}" / f"article-{number}.md"
        file.parent.mkdir(parents=True, exist_ok=True)
        size += file.write_text("\n\n".join(parts), "utf-8")
    return size


async def speed(passages, questions, count):
    """A real `botyard run` indexes the documents while someone chats with it."""
    async with rig() as bench:
        bench.define('[knowledge]\nsearch = "lexical"')
        bot = bench.yard.root / "bots/helper"
        size = write_documents(bench.folder / "ready", passages, count)
        bench.yard.start()
        for _ in range(20):
            await bench.turn(1)

        async def chat(is_over):
            turns = []
            while not await asyncio.to_thread(is_over):
                turns.append(await bench.turn(1))
                await asyncio.sleep(0.1)
            return turns

        cpu, until = bench.cpu_seconds(), time.monotonic() + 10
        quiet = await chat(lambda: time.monotonic() > until)
        cpu_per_turn = (bench.cpu_seconds() - cpu) / len(quiet)

        cpu, began = bench.cpu_seconds(), time.perf_counter()
        (bench.folder / "ready").rename(bot / "knowledge")
        shelf = library(bot, bench.yard.home, "words")
        state = shelf.indexers["knowledge"].state
        busy = await chat(lambda: state().complete)
        seconds = time.perf_counter() - began
        cpu = bench.cpu_seconds() - cpu - cpu_per_turn * len(busy)
        indexed = f"{state().total} documents, {shelf.index.passages(state().number)} passages"
        print(
            f"{indexed}, {size / 1e6:.0f} MB; index {shelf.index.file.stat().st_size / 1e6:.0f} MB"
        )
        print(f"indexing by words  {seconds:.1f} s, with {cpu:.1f} s of CPU")
        print(f"a chat's turn before     {spread(quiet)}")
        print(f"a chat's turn meanwhile  {spread(busy * 2)}")

        times, cpu_times = [], []
        for question in questions:
            cpu, began = time.process_time(), time.perf_counter()
            await shelf.search(question["question"], shelf.indexers, 6, question["earlier"][::-1])
            times.append(time.perf_counter() - began)
            cpu_times.append(time.process_time() - cpu)
        print(f"a search  {spread(times)}\n  CPU: {spread(cpu_times)}")

        waits = []
        for number in range(10):
            await asyncio.sleep(random.random())
            began, word = time.perf_counter(), f"zq{number}x"
            with (bot / "knowledge/part-0/article-0.md").open("a") as file:
                file.write(f"\n\nThe code is {word}.")
            while not (await shelf.search(word, shelf.indexers, 1)).hits:
                await asyncio.sleep(0.05)
            waits.append(time.perf_counter() - began)
        print(f"an edit is searchable after  {spread(waits)}")
        cpu = bench.cpu_seconds()
        await asyncio.sleep(10)
        print(f"at rest  {(bench.cpu_seconds() - cpu) * 10:.1f}% of a core")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["recall", "speed"])
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--documents", type=int, default=10_000)
    args = parser.parse_args()

    passages = lines(args.data / "desk-passages.jsonl")
    questions = lines(args.data / "desk-questions.jsonl")
    print(machine())
    if args.measure == "speed":
        asyncio.run(speed(passages, questions, args.documents))
    else:
        chosen = [question for question in questions if question["split"] == args.split]
        asyncio.run(recall(passages, chosen, args.methods))


if __name__ == "__main__":
    main()
