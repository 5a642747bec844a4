"""Plays seeds, and keeps count of what they went through."""

import gc
import time
import traceback
from collections import Counter

from tests.simulation.checks import Broken
from tests.simulation.engines.real import real_engine
from tests.simulation.engines.shortcuts import model_engine
from tests.simulation.story import Story
from tests.simulation.workload import SNAPSHOTS

STORIES = 10**9
"""Seeds that differ by a multiple of this have the same story, and differ in what chance makes of it."""


def play(seed, *, real=False, trace=None, tally=None, most_calls=200_000):
    """Raises `Broken`, with the command that replays it, unless the seed keeps every promise."""
    with real_engine() if real else model_engine() as engine:
        story = Story(seed % STORIES, engine)
        story.improvise()
        story.cloud.random.seed(seed + STORIES)
        story.cloud.calls_left = most_calls
        if trace:
            story.cloud.trace = lambda *step: trace(story.cloud.scheduler.time, *step)
        try:
            story.play()
        except Broken as broken:
            broken.add_note(_replay_advice(seed, real))
            raise
        finally:
            if tally is not None:
                tally.update(_experience(story))
    return story


def play_some(seeds, real=False):
    """Prints each failure. Returns a tally of what happened, the seeds that failed, and the CPU-seconds."""
    tally, failures, started = Counter(), [], time.process_time()
    for seed in seeds:
        try:
            play(seed, real=real, tally=tally)
        except Exception as error:
            cause = str(error)[:600] if isinstance(error, Broken) else traceback.format_exc(-3)
            print(f"Seed {seed} FAILED. {cause}\n  {_replay_advice(seed, real)}", flush=True)
            failures.append(seed)
        # Nearly all that outlives a seed is remembered for good, so it is looked at only once more.
        gc.collect(0)
    gc.collect(1)
    return tally, failures, time.process_time() - started


def _replay_advice(seed, real):
    return f"Replay: python -m tests.simulation --seed {seed}{' --real' if real else ''}"


def _experience(story):
    cloud = story.cloud
    seen = Counter(seeds=1, uploads=len(story.uploads), jobs=len(cloud.bigquery.jobs))
    seen["service calls"] = cloud.calls.total()
    seen[f"mode: {story.targets[0].mode}"] = 1
    first, witness = story.targets[0], story.witnesses[story.targets[0].ref]
    traits = {"folders": first.folders, "manifests": first.manifests, "adopted": witness.adopted}
    traits |= {
        "dates": first.dated,
        "snapshots": first.mode == SNAPSHOTS,
        "others": witness.others.has_written,
    }
    traits = [name for name, is_true in traits.items() if is_true]
    seen.update(f"table: {name}" for name in traits)
    seen.update(f"command: {command} {state}" for command, state in story.people.answers)
    for swap in story.witnesses[story.targets[0].ref].swaps:
        is_resend = any(receipt.verdict.state == "loaded" for receipt in swap.record.receipts)
        kind = "resend" if is_resend else swap.record.workspace.command
        seen[f"swap: {kind if swap.is_closed else 'given up'}"] += 1
        if swap.is_closed:
            seen.update(f"swap of a table with: {name}" for name in traits)
            seen[f"migration: {story.change}"] += kind == "migrate"
    if witness.mode != first.mode:
        seen.update((f"new mode: from {first.mode}", f"new mode: to {witness.mode}"))
    seen["undo: rows pass to another marker"] += bool(witness.inherited)
    seen.update({f"fault: {kind}": count for kind, count in cloud.faults.struck.items()})
    seen.update({f"limit: {message}": count for message, count in cloud.bigquery.refusals.items()})
    for line in cloud.log:
        if line.event.startswith(("file_", "table_")):
            seen[f"log: {line.event} {line.fields.get('code') or ''}".strip()] += 1
    return seen
