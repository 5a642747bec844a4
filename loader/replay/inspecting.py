"""Runs the commands that only read a table's past: verify, blame and restore. They take no lease."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import TypeVar

from loader.model.errors import LoaderError
from loader.model.frozen import frozen
from loader.model.ids import digest, new_token
from loader.model.ports import Result
from loader.model.values import TableRef, TableSpec
from loader.replay import blaming, verifying
from loader.replay.past.table_past import Past
from loader.replay.workspace.shadows import Interrupted
from loader.replay.workspace.workbench import Workbench
from loader.state.protocol.swaps import Workspace

Frozen = TypeVar("Frozen")
_TRIES, _PAUSE_SECONDS = 20, 3


@frozen
class Inspector:
    """Runs `verify`, `blame` and `restore` on one table.

    Each run has a workspace, a stored record that lists its temporary tables so that they can be dropped.
    """

    bench: Workbench

    def verify(self) -> verifying.Verified:
        """Compares the table with a replay of its deliveries, to find what others have changed."""
        return self._inspect(
            "verify",
            lambda past, table: past.scratch.clone("live", table),
            lambda past, _, live: verifying.verify(past, live),
        )

    def blame(self, values: Mapping[str, str]) -> list[blaming.Blamed]:
        """Says where each value came from, in the rows that have these values in these columns."""
        return self._inspect(
            "blame",
            lambda past, table: blaming.pick(past, table, values),
            lambda past, table, picked: blaming.blame(past, table, picked, list(values)),
        )

    def restore(self, at: datetime, into: TableRef) -> int:
        """Writes the table as it was loaded by `at` to the new table `into`, and returns its row count."""
        return self._inspect(
            "restore",
            lambda past, table: None,
            lambda past, table, _: verifying.restore(past, table, at, into, self.bench.state.workspaces),
        )

    def _inspect(
        self,
        command: str,
        freeze: Callable[[Past, TableSpec], Frozen],
        read: Callable[[Past, TableSpec, Frozen], Result],
    ) -> Result:
        """Calls `read` with the table's past, in a workspace that is removed afterwards.

        First `freeze` copies what is needed of the table, at a moment when no batch is being written.
        """
        bench, state = self.bench, self.bench.state
        # A workspace that is a day old was left by a run that was killed.
        for leftover in state.workspaces.all():
            if leftover.command == command and (bench.time.now() - leftover.started).days:
                self._remove(leftover)
        name = new_token(bench.random)[:12]
        workspace = Workspace(name, command, digest(name), bench.time.now(), state.head().epoch)
        state.workspaces.add(workspace)
        try:
            for attempt in range(_TRIES):
                bench.writer.refresh()
                head = bench.writer.head
                if not (head.batch and head.batch.planned):
                    past = Past.of(bench, workspace, head, str(attempt))
                    if past.table is None:
                        raise LoaderError(f"{past.ref} does not exist.")
                    frozen, after = freeze(past, past.table), state.head()
                    if after.last_commit == head.last_commit and not (after.batch and after.batch.planned):
                        return read(past, past.table, frozen)
                # A batch is being written. If no loader is at work on it, waiting would not help.
                elif not bench.writer.rival_lease():
                    break
                bench.time.sleep(_PAUSE_SECONDS)
        except Interrupted as interruption:
            raise LoaderError(
                f"The files of {state.ref} cannot be read now: {interruption.stop.reason}"
            ) from None
        finally:
            self._remove(workspace)
        raise LoaderError(
            f"{state.ref} is in the middle of a batch. Finish that with `loader retry {state.ref}`."
        )

    def _remove(self, workspace: Workspace) -> None:
        bench, state = self.bench, self.bench.state
        bench.cleaner.remove_workspace(
            bench.destination, state, workspace, state.head().memory, is_taken_over=False
        )
        state.workspaces.remove(workspace)
