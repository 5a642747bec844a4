"""Assembles the `loader` command from its subcommands, and turns their errors into exit statuses."""

import gc
import os
import sys

import typer

from loader.cli.check.command import check
from loader.cli.common import with_common_options
from loader.cli.dbt import dbt_sources
from loader.cli.init.command import init, schema
from loader.cli.plan.command import plan
from loader.cli.query import query
from loader.cli.replay.commands import erase, migrate, rebuild, undo
from loader.cli.replay.explaining import blame, restore, verify
from loader.cli.report import report
from loader.cli.retry import retry, skip
from loader.cli.run import run
from loader.cli.status import status
from loader.cli.terminal import complain
from loader.cli.wait import wait
from loader.model.errors import ConfigError, LoaderError

app = typer.Typer(
    name="loader",
    help="Merge files into BigQuery tables, or into DuckDB on this machine: once each, in any order.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    init,
    check,
    plan,
    run,
    wait,
    query,
    status,
    report,
    retry,
    skip,
    undo,
    migrate,
    rebuild,
    erase,
    verify,
    blame,
    restore,
    dbt_sources,
):
    app.command()(with_common_options(command))
app.command()(schema)


def main() -> None:
    # Arrow's allocator would reserve 1 GiB of address space at once, which counts against `ulimit -v`.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")
    # The allocator would also ask for huge pages, and clearing those costs a short run more than they save.
    os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")
    try:
        app()
    except LoaderError as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, ConfigError) else 1)
    except BrokenPipeError:
        # The reader has all it wants. Python would report the pipe again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
    finally:
        gc.freeze()  # This spares Python a last collection of garbage as it exits.
