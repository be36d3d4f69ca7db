"""Steady traffic with tool calls: the process's memory should stay flat.

Half of the turns are in a hundred conversations that come and go, and half in new chats.

python -m benchmarks.soak [--minutes 20] [--rate 20]
"""

import argparse
import asyncio
import itertools
import random
import time

import psutil
import uvloop

from benchmarks.rig import machine, rig
from tests.support.crm import crm_server
from tests.support.model import call


async def main(minutes: int, rate: int) -> None:
    print(machine())
    dice, newcomers, turns = random.Random(0), itertools.count(10_000), 0
    async with rig() as bench:

        def respond(body: dict):
            if body["messages"][-1]["role"] == "user" and "tools" in body and dice.random() < 0.3:
                return dice.choice(
                    [call("crm__lookup", name="An"), call("crm__add_note", text="x")]
                )
            return bench.answer(body)

        bench.model.respond, bench.model_seconds = respond, 0.7
        bench.define(
            '[tools]\nauto = ["crm__*"]', servers={"crm": crm_server(bench.folder / "crm")}
        )
        service = psutil.Process(bench.yard.start().process.pid)
        began = time.monotonic()
        for minute in range(1, minutes + 1):
            while time.monotonic() < began + 60 * minute:
                chats = [
                    *dice.sample(range(turns // 40 + 1, turns // 40 + 101), rate // 2),
                    *itertools.islice(newcomers, rate // 2),
                ]
                await asyncio.gather(asyncio.sleep(1), *map(bench.turn, chats))
                turns += len(chats)
            bench.telegram.calls.clear()
            own = service.memory_full_info().uss / 1e6
            kept = (await (await bench.yard.store()).connection.execute("INFO", "memory")).split()
            store = next(line for line in kept if line.startswith("used_memory_human"))
            print(
                f"minute {minute:2}: {turns:6} turns, botyard run {own:.1f} MB, store {store[18:]}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--rate", type=int, default=20, help="turns a second")
    options = parser.parse_args()
    uvloop.run(main(options.minutes, options.rate))
