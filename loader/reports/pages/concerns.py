"""Lists what needs a person, for the top of the overview page, each with the commands that settle it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from datetime import datetime, timedelta

from loader.intake.arrivals.monitor import Arrivals
from loader.model.faults import describe
from loader.model.frozen import frozen
from loader.model.values import TableRef
from loader.model.wording import counted
from loader.reports.pages.wording import deliveries, minute
from loader.reports.status.next_steps import (
    Suggest,
    excuse_command,
    file_commands,
    first_step,
    table_commands,
)
from loader.reports.status.tables import TableStatus
from loader.state.protocol.manifests import MISSING_FILES

_URGENCY = ("held", "paused", "rejected", "overdue", "waiting", "pending", "missing", "unfinished", "drift")
_NORMAL_BACKLOG_AGE = timedelta(minutes=15)
_MOST_MISSING = 10


@frozen
class Concern:
    table: TableRef
    state: str
    title: str
    detail: str | None = None
    commands: Mapping[str, str] = field(default_factory=dict)
    """Maps each purpose to its command. Any one of the commands settles the concern."""
    code: str | None = None
    files: int = 0
    """The number of stopped files that this concern stands for."""
    other_tables: tuple[TableRef, ...] = ()

    @property
    def urgency(self) -> tuple[bool, int]:
        """Sorts first the concerns that stop a whole table, and then goes by their states."""
        stops_table = self.state in ("held", "paused") and not self.files
        return not stops_table, _URGENCY.index(self.state)


def ranked(concerns: Iterable[Concern]) -> list[Concern]:
    """Sorts by urgency. A file that stops in several tables for one reason is listed once."""
    alike: dict[object, list[Concern]] = {}
    for number, it in enumerate(sorted(concerns, key=lambda it: it.urgency)):
        alike.setdefault((it.detail, *it.commands.values()) if it.files else number, []).append(it)
    return [replace(first, other_tables=tuple(it.table for it in rest)) for first, *rest in alike.values()]


def of_standing(status: TableStatus, suggest: Suggest, now: datetime) -> Iterator[Concern]:
    """Yields a concern if the whole table is stopped or behind, and one for each unfinished command."""
    table, standing, backlog = status.table, status.standing, status.backlog
    queued = f", with {deliveries(backlog.files)} queued" if backlog.files else ""
    about = table, standing.state, f"The table is {standing.state}{queued}", standing.reason
    retry = next(iter(table_commands(status, suggest)), "")
    if standing.state == "held":
        yield Concern(*about, {"Once the cause is gone": retry}, standing.code)
    elif standing.state == "paused":
        yield Concern(*about, {"See what stops it": suggest("status", str(table))})
    elif standing.code == MISSING_FILES:
        yield Concern(*about, code=standing.code)
    elif standing.state == "pending" and not (backlog.since and now - backlog.since < _NORMAL_BACKLOG_AGE):
        yield Concern(*about, {"Load them": retry})
    for it in status.workspaces:
        detail = f"It started {minute(it.started)}. Run it again to finish it."
        commands = {"Give it up": suggest("migrate", str(table), "--cancel")}
        yield Concern(table, "unfinished", f"An unfinished {it.command}", detail, commands)


def of_files(status: TableStatus, suggest: Suggest, most: int) -> Iterator[Concern]:
    """Yields a concern for each stopped file, the newest first."""
    problems = status.problems[::-1]
    for it in problems[:most]:
        file, state, code = it.entry.file, it.verdict.state, it.verdict.code
        names = (file.name, file.uri)  # The title names the file already.
        reason = it.verdict.note or describe(
            [replace(fault, file=None) if fault.file in names else fault for fault in it.faults]
        )
        retry, skip = file_commands(it.verdict, file.uri, suggest)
        commands = {
            "Tell its sender": suggest("report", file.uri, "--out", "sender.html"),
            first_step(it.verdict).purpose: retry,
            "Give it up": skip,
        }
        yield Concern(status.table, state, file.name, reason, commands, code, files=1)
    if rest := problems[most:]:
        title = f"{counted(len(rest), 'earlier file')} rejected or held"
        commands = {"List them": suggest("status", str(status.table), "--json")}
        state = "rejected" if any(it.verdict.state == "rejected" for it in rest) else "held"
        yield Concern(status.table, state, title, None, commands, files=len(rest))


def of_arrivals(
    table: TableRef, arrivals: Arrivals, stopped: Collection[str], suggest: Suggest
) -> Iterator[Concern]:
    """Yields a concern if a delivery is overdue, and one if some are missing.

    `stopped` has the dates of rejected and held files, which have their own concerns.
    """
    if arrivals.is_overdue and arrivals.due:
        last = (
            f"The last that loaded came {minute(arrivals.last)}" if arrivals.last else "None has ever loaded"
        )
        yield Concern(
            table, "overdue", f"A delivery was due {minute(arrivals.due)}", f"{last}. Ask the sender."
        )
    if missing := [it for it in arrivals.missing if it not in stopped]:
        earlier = ", and earlier ones" if len(missing) > _MOST_MISSING else ""
        detail = f"Nothing is loaded for {', '.join(missing[-_MOST_MISSING:])}{earlier}. Ask the sender."
        title = f"{counted(len(missing), 'delivery is', 'deliveries are')} missing"
        commands = {
            f"If none will come for {it}": excuse_command(table, it, suggest)
            for it in missing[-_MOST_MISSING:]
        }
        yield Concern(table, "missing", title, detail, commands)


def of_drift(table: TableRef, differences: Sequence[str], suggest: Suggest) -> Iterator[Concern]:
    if differences:
        commands = {"Apply the config": suggest("migrate", str(table))}
        yield Concern(
            table, "drift", "The table differs from the config", f"{'. '.join(differences)}.", commands
        )
