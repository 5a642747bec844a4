"""Keeps track of a table's unfinished commands, and of the helper tables that commands have made.

Each run of an undo, an erasure, a migration or a rebuild has a workspace. A helper table is noted before it
is made, so that it can be found and dropped even if the command is killed.
"""

from loader.model.patterns.table_names import decoded_name, encoded_name
from loader.model.ports import Store
from loader.model.values import TableRef
from loader.state.protocol.swaps import Workspace
from loader.state.storage import codec


class Workspaces:
    def __init__(self, store: Store, folder: str) -> None:
        self._store, self._folder = store, folder
        self._root = f"restating/{folder}/"

    def all(self) -> list[Workspace]:
        names = (key.rpartition("/")[2] for key in self._store.keys(f"{self._root}open/"))
        return [workspace for name in names if (workspace := self.get(name))]

    def get(self, id_: str) -> Workspace | None:
        return codec.load(self._store, f"{self._root}open/{id_}", Workspace)

    def add(self, workspace: Workspace) -> None:
        codec.create(self._store, f"{self._root}open/{workspace.id}", workspace)

    def remove(self, workspace: Workspace) -> None:
        self._store.delete(f"{self._root}open/{workspace.id}")

    def add_table(self, workspace: Workspace, table: TableRef) -> None:
        """Notes a table before it is made, so that whoever removes the workspace finds it."""
        codec.put_new(self._store, f"{self.prefix(workspace)}table-{encoded_name(table)}", b"")

    def claim_step(self, workspace: Workspace, step: str, digest: str) -> bool:
        """Notes the digest of the SQL that a replay runs at this step, unless one is noted already.

        Returns False if an earlier start noted another. The step's job id would then give that other
        statement's result, so the replay cannot go on in this workspace.
        """
        key = f"{self.prefix(workspace)}step-{step}"
        return codec.create(self._store, key, digest) or codec.load(self._store, key, str) == digest

    def tables(self, workspace: Workspace) -> list[TableRef]:
        prefix = f"{self.prefix(workspace)}table-"
        return [decoded_name(key.removeprefix(prefix)) for key in self._store.keys(prefix)]

    def kept_copies(self) -> list[TableRef]:
        """Returns the tables in which commands have kept what they destroyed. Some may have expired since."""
        names = (key.rpartition("/")[2] for key in self._store.keys(f"{self._root}kept/"))
        return [decoded_name(name) for name in names]

    def add_kept_copy(self, table: TableRef) -> None:
        codec.put_new(self._store, self._kept_key(table), b"")

    def forget_kept_copy(self, table: TableRef) -> None:
        self._store.delete(self._kept_key(table))

    def _kept_key(self, table: TableRef) -> str:
        return f"{self._root}kept/{encoded_name(table)}"

    def restored_tables(self) -> list[TableRef]:
        """Returns the tables that `restore` has made. Their owners may have dropped them since."""
        return [decoded_name(key.rpartition("/")[2]) for key in self._store.keys(f"{self._root}restored/")]

    def add_restored_table(self, table: TableRef) -> None:
        codec.put_new(self._store, f"{self._root}restored/{encoded_name(table)}", b"")

    def ledger_tables(self) -> dict[TableRef, str]:
        """Returns each ledger table that may exist, with the id of the batch or workspace that began it.

        That includes baselines, which are clones of the table from before a ledger's first delivery.
        """
        notes = (key.split("/")[-2:] for key in self._store.keys(f"{self._root}ledgers/"))
        return {decoded_name(name): owner for owner, name in notes}

    def add_ledger_table(self, owner: str, table: TableRef) -> None:
        codec.put_new(self._store, self._ledger_key(owner, table), b"")

    def forget_ledger_table(self, owner: str, table: TableRef) -> None:
        self._store.delete(self._ledger_key(owner, table))

    def _ledger_key(self, owner: str, table: TableRef) -> str:
        return f"{self._root}ledgers/{owner}/{encoded_name(table)}"

    def prefix(self, workspace: Workspace) -> str:
        """Returns the start of the keys of a workspace's notes, and of its shadows' state."""
        return f"{self._root}{workspace.id}/"

    def shadow_names(self, workspace: Workspace) -> list[str]:
        return self._store.folders(self.prefix(workspace))

    def claim_epoch(self, current: int) -> int:
        """Reserves and returns an epoch above `current` that has never been used, for a new shadow."""
        used = [current, *map(int, self._store.folders(f"receipts/{self._folder}/"))]
        epoch = max(used) + 1
        while not codec.create(self._store, f"{self._root}epochs/{epoch}", current):
            epoch += 1
        return epoch
