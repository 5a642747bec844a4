"""Chooses the commands to suggest for a stopped file or table, for `loader status` and the pages alike."""

from collections.abc import Callable
from typing import NamedTuple

from loader.model.values import TableRef
from loader.reports.status.tables import TableStatus

Suggest = Callable[..., str]
"""A function that makes a whole command line from the words that follow `loader`."""


class FirstStep(NamedTuple):
    purpose: str
    command: str
    options: tuple[str, ...] = ()


_RETRY = FirstStep("Try it again", "retry")
# Forcing a file in can lose or double rows, so only its plan is offered ready to paste.
_FORCE = FirstStep("See what forcing it in would change", "plan", ("--force",))
# A likely rename is not listed, as it mostly needs an alias, and forcing it splits one column into two.
_WHEN_HELD = {
    **dict.fromkeys(("check_failed", "delete_brake", "files_after_marker", "duplicate", "far_ahead"), _FORCE),
    **dict.fromkeys(("past_expiry", "shared_dataset", "may_be_loaded"), _FORCE),
    "resent": FirstStep("Take it as a correction", "retry", ("--replace",)),
}


def first_step(state: str, code: str | None) -> FirstStep:
    return _WHEN_HELD.get(code or "", _RETRY) if state == "held" else _RETRY


def file_commands(state: str, code: str | None, file: str, suggest: Suggest) -> list[str]:
    """Returns the commands that try a rejected or held file again, and that give it up."""
    step = first_step(state, code)
    return [suggest(step.command, file, *step.options), suggest("skip", file)]


def excuse_command(table: TableRef, missing: str, suggest: Suggest) -> str:
    return suggest("skip", str(table), "--missing", missing)


def table_commands(status: TableStatus, suggest: Suggest) -> list[str]:
    return [suggest("retry", str(status.table))] if status.standing.state in ("held", "pending") else []
