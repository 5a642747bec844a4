"""Prints the figures of docs/performance.md. Run it on a machine that is doing nothing else."""

import argparse
import compileall
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from benchmarks import idle, merges, packing


def _in_own_process(module):
    subprocess.run([sys.executable, "-m", f"benchmarks.{module}"], check=True)


def _report(module, *arguments):
    """Imports the module only now, as a child's peak memory starts from its parent's."""
    import_module(f"benchmarks.{module}").report(*arguments)


OTHER_PARTS = {
    "idle": idle.report,
    "zip": packing.report_zip,
    "too-large": packing.report_too_large,
    "reading": lambda repeats: _in_own_process("reading"),
    "expansion": lambda repeats: _in_own_process("expansion"),
    "start": lambda repeats: _report("cold_start", repeats * 20),
    "billing": lambda repeats: _report("billing"),
    "backfills": lambda repeats: _report("backfills"),
    "ledger": lambda repeats: _report("ledger", repeats),
    "growth": lambda repeats: _report("growth"),
    "report": lambda repeats: _report("report"),
}
PARTS = (*merges.WORKS, *merges.TENFOLD, *OTHER_PARTS)

parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
parser.add_argument("--repeats", type=int, default=5, help="runs for each median")
parser.add_argument("--x10-repeats", type=int, default=1, help="the same, at ten times the size")
parser.add_argument("--quick", action="store_true", help="leave out the runs at ten times the size")
options = parser.parse_args()
parts = [part for part in options.parts or PARTS if not (options.quick and part in merges.TENFOLD)]
if unknown := set(parts) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")

# An installed package is compiled, and a checkout may not be.
compileall.compile_dir(Path(__file__).parents[1] / "loader", quiet=1)

merges.report(parts, options.repeats, options.x10_repeats)
for part, report in OTHER_PARTS.items():
    if part in parts:
        report(options.repeats)
