"""A sample of what `make simulate` plays, and the proof that it can fail."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.broken_rules import BREAKS, HARMS, SCENES, harm_of, rule_of
from tests.simulation.catching import SEARCHED, first_catch
from tests.simulation.cloud.faults import CALL_FAULTS, SERVICE_FAULTS
from tests.simulation.scenes import perform
from tests.simulation.seeds import play
from tests.simulation.story import has_checks
from tests.simulation.witness import Broken
from tests.simulation.workload import MODES
from tests.support.repository import FULL_SIZE


def test_every_promise_holds_through_every_kind_of_fault():
    tally = Counter()
    for seed in (*range(250), *(it for it in range(250, 700) if has_checks(it))):
        play(seed, tally=tally)
    expected = [f"fault: {kind}" for kind in (*CALL_FAULTS, *SERVICE_FAULTS)]
    expected.remove("fault: script fails after its commit")  # It is rare, and has a test of its own.
    expected += [f"log: file_skipped {code}" for code in ("skipped", "duplicate", "superseded")]
    expected += [f"log: file_rejected {code}" for code in ("bad_rows", "overwritten", "statement_failed")]
    expected += ["log: table_waiting streaming_buffer", "log: table_held permission"]
    expected += [f"log: file_{state} check_failed" for state in ("held", "rejected")]
    expected += [f"mode: {mode}" for mode in MODES]
    assert [name for name in expected if not tally[name]] == []


@pytest.mark.parametrize("seed", range(10 if FULL_SIZE else 4))
def test_every_promise_holds_with_real_sql_on_duckdb(seed):
    play(seed, real=True)


@pytest.mark.parametrize("name", SEARCHED)
def test_breaking_a_rule_breaks_a_promise(name):
    catch = first_catch(name)
    assert catch, f"in no seed was a file {harm_of(name)}"
    seed, broken = catch
    assert broken.__notes__ == [f"Replay: python -m tests.simulation --seed {seed}"]
    play(seed)


@pytest.mark.parametrize("name", SCENES)
def test_breaking_a_rule_of_replays_breaks_a_promise(name):
    with BREAKS[name](), pytest.raises(Broken) as broken:
        perform(SCENES[name])
    assert broken.value.kind == harm_of(name)


@pytest.mark.parametrize("scene", dict.fromkeys(SCENES.values()))
def test_every_promise_holds_in_a_race_around_a_swap(scene):
    perform(scene)


def test_each_rule_of_the_guarantees_is_broken():
    text = (Path(__file__).parents[2] / "docs/internals/protocol.md").read_text()
    documented = re.findall(r"^\| (\d+) \|.*\| ([A-Z][a-z]+) \|$", text, re.MULTILINE)
    assert {int(rule): harm.lower() for rule, harm in documented} == HARMS
    assert set(map(rule_of, BREAKS)) == set(HARMS)


def test_a_seed_replays_call_for_call_in_another_process():
    calls = []
    play(3, trace=lambda seconds, process, call, arguments, fault: calls.append([f"{seconds:.3f}", process]))
    replay = subprocess.run(
        [sys.executable, "-m", "tests.simulation", "--seed", "3"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert len(calls) > 100
    assert [line.split()[:2] for line in replay.stdout.splitlines()[:-1]] == calls
