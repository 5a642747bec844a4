"""Plays many seeds, or replays one and prints its every call."""

import argparse
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from tests.simulation.checks import Broken
from tests.simulation.pace import prepare_for_many_seeds
from tests.simulation.seeds import play, play_some
from tests.support.frames import with_room


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=100_000, help="how many to play (default: 100,000)")
    parser.add_argument("--first", type=int, default=0, help="the seed to start from")
    parser.add_argument("--seed", type=int, help="replay this one")
    parser.add_argument("--real", action="store_true", help="run real SQL and replays on DuckDB, far slower")
    parser.add_argument("--processes", type=int, default=os.cpu_count(), help="default: one a core")
    options = parser.parse_args()
    if options.seed is not None:
        return _replay(options.seed, options.real)
    seeds = range(options.first, options.first + options.seeds)
    return _play_all(seeds, options.real, options.processes)


def _replay(seed, real):
    def show(seconds, process, call, arguments, fault):
        details = " ".join(str(argument)[:160] for argument in arguments if not isinstance(argument, bytes))
        details = " ".join(details.split())
        print(f"{seconds:9.3f} {process:4} {f'[{fault}] ' if fault else ''}{call} {details}")

    try:
        play(seed, real=real, trace=show)
    except Broken as broken:
        print(broken)
        return 1
    print(f"Seed {seed} keeps every promise.")
    return 0


def _play_all(seeds, real, processes):
    """Chunks are reported in order, so a run that is cut short can go on from the last seed that it named."""
    size = 10 if real else 500
    chunks = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    tally, failed, cpu = Counter(), [], 0
    with ProcessPoolExecutor(processes, get_context("spawn"), prepare_for_many_seeds) as pool:
        played = pool.map(partial(with_room, partial(play_some, real=real)), chunks)
        for chunk, (seen, failures, seconds) in zip(chunks, played, strict=True):
            tally, failed, cpu = tally + seen, failed + failures, cpu + seconds
            print(f"Seeds {seeds[0]} to {chunk[-1]}: {len(failed)} failed, {cpu:,.0f} CPU-s", flush=True)
    for name, count in sorted(tally.items()):
        print(f"{count:12,} {name}")
    print(f"{len(failed)} of {len(seeds):,} seeds failed, in {cpu:,.0f} CPU-seconds.", *failed)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
