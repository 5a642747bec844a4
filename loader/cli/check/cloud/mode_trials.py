"""Loads small files through the whole loader on real BigQuery, and compares the rows that result.

Each trial has its own config, files, state and tables inside the check's scratch area, so the deployment's
own are never touched. `mode_cases.py` has the cases of `try_case`.
"""

import json
from collections.abc import Mapping
from dataclasses import replace

from loader.app.loading import Loading
from loader.app.wiring import NoWakeups
from loader.cli.check.cloud.findings import Unmet, expect
from loader.cli.check.cloud.mode_cases import Case
from loader.cli.check.cloud.scratch import ScratchArea
from loader.cli.init.guessed_patterns import literal
from loader.cli.replay.running import Restatements, rebuild_from
from loader.cli.subfolder import Subfolder
from loader.config.loading import load_config
from loader.config.settings.top import Config
from loader.intake.routing import Router
from loader.loading.loop import Drained, Drains
from loader.model.errors import ServiceError
from loader.model.sql.quoting import table_name
from loader.model.sql.statements import TARGET
from loader.model.values import UNSEEN_RULES, Counts, SourceFile, TableRef, split_uri
from loader.planning.modes.target import any_partition
from loader.replay.requests import Erase, Migrate, Request, Undo

_Tables = Mapping[TableRef, Mapping[str, object]]
"""Each table's settings, as a config would give them."""


def try_case(scratch: ScratchArea, label: str, case: Case) -> None:
    ref, settings = scratch.ref(label), case.settings
    trial = _TrialLoader(scratch, label, {ref: settings})
    for day, text in case.files.items():
        name = f"2025-01-{day:02}.{'json' if text.startswith('{') else 'csv'}"
        trial.require_loaded(ref, trial.load({name: text})[ref])
    files = trial.files()
    if case.undone:
        trial.restate(ref, Undo(tuple(it for it in files if f"/2025-01-{case.undone:02}." in it.name)))
    if case.migrated:
        settings = {**settings, **case.migrated}
        trial = _TrialLoader(scratch, label, {ref: settings})
        trial.restate(ref, Migrate())
    if case.rebuilt:
        trial = _TrialLoader(scratch, label, {ref: {**settings, **case.rebuilt}})
        state, landing = trial.invocation.state.table(ref), trial.invocation.landing
        trial.restate(ref, rebuild_from(state, landing, files, force=False))
    target = scratch.warehouse.table(ref)
    everywhere = " AND ".join(any_partition(target.spec) if target else ()) or "TRUE"
    query = f"SELECT {case.columns} FROM {table_name(ref)} AS {TARGET} WHERE {everywhere} ORDER BY 1"
    if (found := scratch.rows(query)) != case.rows:
        raise Unmet(f"Expected the rows {case.rows}, and found {found}.")
    if case.history:
        expect("the history", trial.history(), case.history)


def try_group(scratch: ScratchArea) -> None:
    """Loads one file into two tables of a group. A second file must fail a check, and change neither."""
    orders, lines = scratch.ref("group_orders"), scratch.ref("group_lines")
    checks = {
        "ordered": {"references": {"columns": "id", "table": str(orders)}},
        "positive": {"result": "SELECT id FROM $target WHERE n < 0"},
    }
    tables: _Tables = {
        orders: {"group": "trial", "mode": "upsert", "key": "id"},
        lines: {"group": "trial", "mode": "append", "checks": checks},
    }
    trial = _TrialLoader(scratch, "group", tables)
    drains = trial.load({"2025-01-01.csv": "id,n\n1,1\n1,2\n", "2025-01-02.csv": "id,n\n2,-1\n"})
    for table, count in ((orders, 1), (lines, 2)):
        receipts = drains[table].receipts
        trial.require_loaded(table, replace(drains[table], receipts=receipts[:1]))
        outcomes = [(it.verdict.code, it.counts.inserted) for it in receipts]
        expect(f"the outcomes in {table}", outcomes, [(None, count), ("check_failed", 0)])
        expect(f"the rows of {table}", scratch.rows(f"SELECT id FROM {table_name(table)}"), [(1,)] * count)


def try_ledger(scratch: ScratchArea) -> None:
    """Loads into an existing table and edits it by hand. Then runs verify, blame, undo, erase and restore."""
    ref, restored = scratch.ref("adopted"), scratch.ref("restored")
    trial = _TrialLoader(scratch, "ledger", {ref: {"mode": "upsert", "key": "id", "since": "2000-01-01"}})

    def rows(table: TableRef) -> list[tuple[object, ...]]:
        return scratch.rows(f"SELECT id, v, note FROM {table_name(table)} ORDER BY id")

    scratch.run(f"CREATE TABLE {table_name(ref)} AS SELECT 1 AS id, 'adopted' AS v, 'old' AS note")
    trial.require_loaded(ref, trial.load({"2025-01-01.csv": "id,v\n1,wrong\n2,new\n"})[ref])
    loaded = trial.invocation.time.now()
    scratch.run(f"UPDATE {table_name(ref)} SET note = 'by hand' WHERE id = 1")
    inspector = trial.loading.inspector(ref)
    expect("the result of verify", inspector.verify().by_others, Counts(updated=1))
    origins = [(it.source, it.line) for row in inspector.blame({"id": "1"}) for it in row.values]
    expect("the result of blame", origins, [("file", 2), ("file", 2), ("other", None)])
    trial.restate(ref, Undo(trial.files()))
    expect("the rows after undo", rows(ref), [(1, "adopted", "by hand")])
    trial.restate(ref, Erase({"id": "1"}))
    inspector.restore(loaded, restored)
    expect("the rows after erase and restore", (rows(ref), rows(restored)), ([], [(2, "new", None)]))


class _TrialLoader:
    """A whole loader for some scratch tables. Those with the same label share their files and state."""

    def __init__(self, scratch: ScratchArea, label: str, tables: _Tables) -> None:
        self._scratch, self._tables = scratch, tables
        self._landing = Subfolder(scratch.store, f"{label}/landing/")
        self._bucket, folder = split_uri(self._landing.uri(""))
        real, config = scratch.invocation, _config(scratch, folder, tables)
        store = Subfolder(real.ports.store, f"{scratch.root}{label}/state/")
        # The deployed function knows nothing of these tables, so it must not be woken for them.
        ports = replace(real.ports, store=store, wakeups=NoWakeups())
        self.invocation = replace(real, config=config, router=Router(config, lambda _: b""), ports=ports)
        self.loading = Loading(self.invocation)

    def files(self) -> tuple[SourceFile, ...]:
        return tuple(self.invocation.landing.wanted_files(self._bucket))

    def load(self, files: Mapping[str, str]) -> Drains:
        """Uploads these texts under their names, and loads them."""
        for name, text in files.items():
            self._landing.put(name, text.encode(), replacing=None)
        list(self.invocation.recorder.record_new(self.files()))
        drains = self.loading.drain_until_stuck(self._tables)
        self._list_side_tables_for_cleanup()
        return drains

    def require_loaded(self, ref: TableRef, drained: Drained) -> None:
        if drained.stop.state in ("held", "waiting"):
            if drained.stop.code == "permission":
                hold = self.invocation.state.table(ref).head().hold
                raise ServiceError("accessDenied", hold.faults[0].cause if hold else str(drained.stop.reason))
            raise Unmet(f"The table is {drained.stop.state}: {drained.stop.reason}")
        for receipt in drained.receipts:
            if receipt.verdict.state != "loaded":
                raise Unmet(f"A file was {receipt.verdict.state}: {receipt.verdict.reason}")

    def restate(self, ref: TableRef, request: Request) -> None:
        """Carries out an undo, an erasure, a migration or a rebuild."""
        restatements = Restatements(self.loading.restater, self.invocation.time)
        result = restatements.carry_out({ref: request}, lambda _: True)[ref]
        self._list_side_tables_for_cleanup()
        if result.state != "done":
            cause = " ".join(result.objections) or (result.stop and result.stop.reason)
            # Without the module's custom role, an account may not look for a table's row policies.
            lacks_role = not isinstance(request, Undo) and UNSEEN_RULES in str(cause)
            message = f"The {request.name} was {result.state}: {cause}"
            raise Unmet(message, "skipped" if lacks_role else "failed")

    def history(self) -> list[tuple[object, ...]]:
        """Brings the history up to date, and returns what its view `loads` shows of each file."""
        self._scratch.tables |= self.loading.history.tables.refs
        if failures := self.loading.history.catch_up():
            raise Unmet(failures[-1])
        loads = table_name(TableRef(self._scratch.dataset, "loads"))
        return self._scratch.rows(f"SELECT state, row_count, schema_changes FROM {loads} ORDER BY file")

    def _list_side_tables_for_cleanup(self) -> None:
        for ref in self._tables:
            head, destination = self.invocation.state.table(ref).head(), self.loading.destination(ref)
            self._scratch.tables |= destination.ledger_tables(head.memory, head.epoch)
            self._scratch.tables |= {destination.erasures, destination.beside("before", head.last_swap or "")}


def _config(scratch: ScratchArea, folder: str, tables: _Tables) -> Config:
    """Returns a config in which the tables take the files in `folder`, and all datasets are the check's."""
    files = f"{literal(folder).replace('$', '$$')}{{day}}.*"
    shared = {"files": files, "as_of": "{day}", "retry": {"give_up_after": "2m"}}
    entries = {str(ref): {**shared, **settings} for ref, settings in tables.items()}
    # A config may not put a target beside the loader's own tables, so the datasets are set after it is read.
    text = json.dumps({"staging_dataset": "_a", "state_dataset": "_b", "tables": entries})
    datasets = dict.fromkeys(("staging_dataset", "state_dataset", "given_ledger_dataset"), scratch.dataset)
    real = scratch.invocation.config
    update = {"project": real.project, "location": real.location, **datasets}
    return load_config("check", lambda _: text.encode(), {}).model_copy(update=update)
