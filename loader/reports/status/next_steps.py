"""Chooses the commands to suggest for a stopped file or table, for `loader status` and the pages alike."""

from collections.abc import Callable
from typing import NamedTuple

from loader.model.faults import FORCE
from loader.model.values import TableRef
from loader.reports.status.tables import TableStatus
from loader.state.protocol.deliveries import Verdict

Suggest = Callable[..., str]
"""A function that makes a whole command line from the words that follow `loader`."""


class FirstStep(NamedTuple):
    purpose: str
    command: str
    options: tuple[str, ...] = ()


_RETRY = FirstStep("Try it again", "retry")
# Forcing a file in can lose or double rows, so only its plan is offered ready to paste.
_FORCE = FirstStep("See what forcing it in would change", "plan", ("--force",))
_REPLACE = FirstStep("Take it as a correction", "retry", ("--replace",))
_NEED_A_SETTING = ("likely_rename", "habit_changed")
"""Files held with these codes can be forced in, but that mostly splits a column or misreads its values."""


def first_step(verdict: Verdict) -> FirstStep:
    """Chooses the command to suggest from the verdict's remedies. A plain retry may hold the file again."""
    commands = [it.command for fault in verdict.faults for it in fault.remedies if it.command]
    if verdict.state != "held" or verdict.code in _NEED_A_SETTING:
        return _RETRY
    if commands and commands[0].endswith("--replace"):
        return _REPLACE
    return _FORCE if FORCE in commands else _RETRY


def file_commands(verdict: Verdict, file: str, suggest: Suggest) -> list[str]:
    """Returns the commands that try a rejected or held file again, and that give it up."""
    step = first_step(verdict)
    return [suggest(step.command, file, *step.options), suggest("skip", file)]


def excuse_command(table: TableRef, missing: str, suggest: Suggest) -> str:
    """Returns the command which says that no delivery will come for the date or time `missing`."""
    return suggest("skip", str(table), "--missing", missing)


def table_commands(status: TableStatus, suggest: Suggest) -> list[str]:
    return [suggest("retry", str(status.table))] if status.standing.state in ("held", "pending") else []
