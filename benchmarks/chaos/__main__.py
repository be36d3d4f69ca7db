"""Runs two gateways and three workers under seeded traffic and faults. Exits 1 on a broken promise.

The seed fixes what is said and what is broken, and when. It cannot fix how processes interleave.
"""

import argparse
import asyncio
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.chaos.faults import Faults
from benchmarks.chaos.rig import Rig
from benchmarks.chaos.traffic import Traffic

FAULTS_PER_SECOND = 0.55


async def every(gap, seconds, act):
    """Calls `act` a fixed number of times, however late a loaded machine makes them."""
    began = time.monotonic()
    for number in range(round(seconds / gap)):
        await asyncio.sleep(began + number * gap - time.monotonic())
        act()


async def run(folder, options):
    seed, seconds = options.seed, options.seconds
    async with Rig(folder, seed, jobs=True) as rig:
        await rig.cluster.start(gateways=2, workers=3)
        traffic = Traffic(rig.people, random.Random(f"{seed} traffic"))
        await rig.discord.connected()
        traffic.greet()
        if (calm := await rig.settle()).violations:
            return calm, Counter(), 0
        async with asyncio.TaskGroup() as tasks:
            faults = Faults(rig, tasks, random.Random(f"{seed} faults"))
            tasks.create_task(every(1 / options.rate, seconds, traffic.speak))
            if options.outage:
                await faults.long_outage(seconds)
            else:
                await every(1 / FAULTS_PER_SECOND, seconds, faults.strike)
        healed = time.monotonic()
        verdict = await rig.settle(quiet=3)
        return verdict, faults.dealt, time.monotonic() - healed


def show(title, counts):
    print(title)
    for name, count in sorted(counts.items()):
        print(f"{count:>8}  {name}")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=60, help="of traffic and faults")
    parser.add_argument("--rate", type=float, default=25, help="messages a second")
    parser.add_argument("--outage", action="store_true", help="one fault: Redis stays down")
    parser.add_argument("--keep", action="store_true", help="keep the logs of a run that passes")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="botyard-chaos-"))

    verdict, dealt, settling = asyncio.run(run(folder, options))

    print(f"seed {options.seed}: {options.seconds:g} s of faults, then {settling:.0f} s to settle")
    show(f"{dealt.total()} faults", dealt)
    show("seen", verdict.counts)
    print(f"{len(verdict.violations)} violations")
    for violation in verdict.violations[:50]:
        print(f"  {violation.promise}: {violation.detail}")
    if verdict.violations or options.keep:
        print(f"logs, store and evidence.json are in {folder}")
    else:
        shutil.rmtree(folder)
    return bool(verdict.violations)


if __name__ == "__main__":
    sys.exit(main())
