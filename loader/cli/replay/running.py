"""Runs an undo, erasure, migration or rebuild, and shows every table's change before it makes any."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from loader.intake.landing import Landing
from loader.intake.places import Place
from loader.loading.groups import new_group_job
from loader.loading.wakeups import is_worth_waiting_for
from loader.model.errors import ConfigError, DamagedState
from loader.model.frozen import frozen
from loader.model.values import SourceFile, TableRef
from loader.replay.requests import Erase, Rebuild, Request, Restated, Undo
from loader.reports.status.files import Story
from loader.runtime.timing import TimeBudget
from loader.state.protocol.actions import Stop
from loader.state.protocol.batches import LOADED
from loader.state.protocol.deliveries import UNDONE, last_rounds
from loader.state.protocol.groups import SwapPart
from loader.state.protocol.phases import JointWrite
from loader.state.storage.table import TableState

if TYPE_CHECKING:  # It brings sqlglot, which the other commands must not wait for.
    from loader.replay.restater import Restater

Results = dict[TableRef, Restated]

_POLL_SECONDS = 0.25
_TRIES_TOGETHER = 5


@frozen
class Restatements:
    """Carries out one command's undo, erasure, migration or rebuild, which may change several tables.

    `restater_for` builds the object that proposes and commits the request of one table.
    """

    restater_for: Callable[[TableRef, Request], "Restater"]
    time: TimeBudget

    def carry_out(self, requests: Mapping[TableRef, Request], approve: Callable[[Results], bool]) -> Results:
        """Works out each table's change, and commits them all if `approve` returns True for the results.

        `approve` is asked at most once. It is not asked if a table refuses or has to wait, or if there is
        nothing to do. The undos or erasures of a group's tables are committed in one transaction.
        """
        restaters = {table: self.restater_for(table, request) for table, request in requests.items()}
        results = {table: self._until_stuck(it.propose) for table, it in restaters.items()}
        states = {result.state for result in results.values()}
        if "stopped" in states and "refused" not in states:
            return results  # The shadows stay, for the same command to go on with.
        with ExitStack() as unless_approved:
            for restater in restaters.values():
                unless_approved.callback(restater.discard)
            if "refused" in states or "proposed" not in states or not approve(results):
                return results
            unless_approved.pop_all()
        groups: dict[str, dict[TableRef, Restater]] = {}
        for table, restater in restaters.items():
            # A migration or a rebuild may replace its table, which no transaction can do.
            if (group := restater.group) and isinstance(requests[table], Undo | Erase):
                groups.setdefault(group, {})[table] = restater
            else:
                results[table] = self._until_stuck(restater.commit)
        for group, members in groups.items():
            results |= self._commit_together(group, members)
        return results

    def _commit_together(self, group: str, restaters: Mapping[TableRef, "Restater"]) -> Results:
        """Commits all swaps in one transaction. If one cannot be opened, the others are cancelled."""
        stop = Stop("waiting", "retry", f"the transaction of the group {group} failed again and again")
        leader = next(iter(restaters.values()))
        for _ in range(_TRIES_TOGETHER):
            job, results = new_group_job(leader.bench.random), Results()
            for table, restater in restaters.items():
                # The table's write comes after those opened so far. The whole counts as one delivery.
                joint = JointWrite(group, job, sum(it.is_committed for it in results.values()), 1)
                results[table] = self._until_stuck(partial(restater.open_in_group, SwapPart(joint)))
            # So far each swap is committed only to its table's head. The transaction is sent below.
            opened = {
                table: restaters[table].bench.writer for table, it in results.items() if it.is_committed
            }
            failed = next((it for it in results.values() if it.state != "done"), None)
            drains = leader.finish_work(opened, None if failed else job)
            if failed:
                for table in opened if failed.state == "refused" else ():
                    restaters[table].discard()
                return results | dict.fromkeys(
                    opened, replace(failed, change=None, is_committed=False, receipts=())
                )
            ended = {table: restaters[table].outcome_in_group(drains[table]) for table in opened}
            if None not in ended.values():
                return results | {table: it for table, it in ended.items() if it}
            if waits := [it.stop for it in drains.values() if it.stop.state == "waiting"]:
                stop = waits[0]
                break
        return dict.fromkeys(restaters, Restated("stopped", stop=stop))

    def _until_stuck(self, step: Callable[[], Restated]) -> Restated:
        """Repeats `step` while it only has to wait briefly, and returns its last result."""
        while (result := step()).stop and is_worth_waiting_for(result.stop, self.time.now()):
            self.time.sleep(_POLL_SECONDS)
        return result


def upload_to_undo(place: Place, generation: str | None, story: Story) -> SourceFile | None:
    """Returns the upload of the file at `place` that an undo takes back from the table of `story`.

    That is the upload with this `generation` or, with None, the newest that was ever loaded. The result is
    None if that upload is not loaded now, so that repeating the command does not take back the one before it.
    Raises `ConfigError` if the file was loaded as a part of a folder.
    """
    if story.delivery != place:
        raise ConfigError(
            f"{place} was loaded with the rest of its folder. Undo all of it by naming {story.delivery}."
        )
    receipts = [it for it in story.records.receipts if generation in (None, it.entry.file.generation)]
    ever_loaded = (it.entry.file for it in receipts if it.verdict == LOADED or it.verdict.code == UNDONE)
    last = max(ever_loaded, key=lambda it: it.created, default=None)
    return (
        last if any(it.entry.file == last and it.verdict == LOADED for it in last_rounds(receipts)) else None
    )


def rebuild_from(state: TableState, landing: Landing, files: Iterable[SourceFile], *, force: bool) -> Rebuild:
    """Makes the request to rebuild a table from those of `files` that its config routes to it.

    `files` must be a lazy listing that has not begun. The existing receipts are noted first, so that the
    rebuild can add any delivery that ends later, which the listing may miss. With `force`, it goes ahead
    even if it would lose rows.
    """
    listed_at = landing.time.now()
    try:
        known = state.receipts(state.head().epoch).listing()
    except DamagedState:
        known = state.receipts(state.head_in_place_of_damaged()[0].epoch).listing()
    routes = ((file, landing.router.route_to(state.ref, file.name)) for file in files)
    # A "member" of a folder is loaded through its marker, and not by itself.
    wanted = tuple(
        file for file, route in routes if route and route.role != "member" and not route.predates_table(file)
    )
    return Rebuild(wanted, tuple(known), listed_at, force)
