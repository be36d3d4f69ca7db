"""Botyard beside nanobot: start, idle memory, latency, and 200 chats at once.

python -m benchmarks.peers [--nanobot PATH_OF_ITS_COMMAND]
"""

import argparse
import asyncio
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import uvloop

from benchmarks import nanobot
from benchmarks.rig import Rig, machine, rig


def start_botyard(bench: Rig) -> subprocess.Popen:
    bench.define()
    return bench.yard.start().process


async def measure(start: Callable[[Rig], subprocess.Popen], rounds: int) -> dict[str, float]:
    """Medians. The first start makes each contender's files, and is not counted."""
    async with rig() as bench:
        starts, process = [], None
        try:
            for _ in range(rounds + 1):
                if process:
                    process.terminate()
                    await asyncio.to_thread(process.wait)
                began, process = time.perf_counter(), start(bench)
                await bench.turn(1)
                starts.append(time.perf_counter() - began)
                await asyncio.sleep(2)
            idle = bench.memory_mb()
            latencies = []
            for n in range(60):
                latencies.append(await bench.turn(10 + n % 20))
                await asyncio.sleep(0.1)
            bursts = [
                await bench.burst(range(n * 200, n * 200 + 200), 1) for n in range(1, rounds + 1)
            ]
        finally:
            if process:
                process.terminate()
                await asyncio.to_thread(process.wait)
    return {
        "200 chats at once, 1 s model: all answered (s)": median(b.seconds for b in bursts),
        "The same: CPU per turn (ms)": median(b.cpu_ms_per_turn for b in bursts),
        "Update to reply, instant model (ms)": median(latencies) * 1000,
        "Start to first reply (s)": median(starts[1:]),
        "Idle memory, PSS (MB)": idle,
    }


async def main(peer: Path | None, rounds: int) -> None:
    print(machine())
    ours = await measure(start_botyard, rounds)
    theirs = await measure(lambda bench: nanobot.start(bench, peer), rounds) if peer else {}
    for work, value in ours.items():
        beside = f"  nanobot {theirs[work]:7.2f}  ratio {theirs[work] / value:5.1f}" if peer else ""
        print(f"{work:<48} Botyard {value:7.2f}{beside}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nanobot", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    uvloop.run(main(options.nanobot, options.rounds))
