"""Applies today's config to the rows that are already loaded.

The table is replayed under the old rules and under the new ones, and the difference is merged into it. Rows
and values that came from others are converted, and stay.

Delivered rows come from the ledger, which records them, or else from their files. The baseline is a copy of
the table from before the first recorded delivery. An era is a run of deliveries that were loaded under the
same settings. The "definition" is the digests of the settings that made the table's rows. It has the key
`ACCEPTED` if `migrate --from-now` has left older rows as another config made them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from loader.model.columns.fields import by_key
from loader.model.columns.names import find_field, match_key
from loader.model.errors import DeliveryError, ServiceError, TableHeld
from loader.model.service_failures import Kind, kind_of
from loader.model.values import TableSpec
from loader.model.wording import listed
from loader.planning.ledger.layout import can_record, upload_number
from loader.planning.ledger.recording import era_of
from loader.planning.ledger.state import Erasures, Ledger
from loader.planning.schema.adapting import adapted_to_config
from loader.planning.schema.definition import ACCEPTED, COMPUTED, after_migration, named
from loader.planning.schema.differences import Difference
from loader.planning.schema.private_order import hold_if_order_is_private
from loader.replay.erasing import carried_over
from loader.replay.migrate.config_change import ConfigChange
from loader.replay.migrate.mode_columns import ModeColumns
from loader.replay.migrate.risks import (
    check_risks,
    conversion_risks,
    deletions_by_others,
    depends_on_unrecorded_order,
    emptied_columns,
    unfilled_columns,
    unrecorded_changes,
)
from loader.replay.past.ledger_reader import Recorded
from loader.replay.past.replaying import Replay, stage
from loader.replay.past.rereading import deciding_receipts
from loader.replay.past.staged_rows import Translation, replayed_fields
from loader.replay.past.table_past import Past, in_order_of_receipts
from loader.replay.sql.row_changes import RowChange
from loader.replay.sql.row_sets import Rows
from loader.replay.sql.three_way_merge import Sides
from loader.replay.swap.drafts import GONE, Draft, Ending, Refused, Risk, lost_files
from loader.replay.unrepeatable import recorded_otherwise
from loader.replay.workspace.shadows import Shadow, ShadowLoad, for_shadow
from loader.state.protocol.deliveries import Receipt, Verdict, replaced_verdict, verdict_for

_SETTINGS_OF_LAYOUT = ("partition_by", "cluster_by", "schema")
_HOLDS_OF_ORDER = ("likely_part", "out_of_order", "far_ahead", "below_watermark", "moved_rows")
"""A shadow only collects the files' rows. The replay that follows judges them by these holds."""
_NOT_UNIQUE = "The table would not be unique on its key: several rows would share {count} of its values."
_ADOPTED_HISTORY = (
    "The table had {count} closed versions or deleted rows before its ledger began, which would be lost, "
    "such as:"
)
_UNFIT_BASELINE = (
    "The rows from before the ledger began do not fit today's config: {problem}. "
    "Mend them in the table, and run `loader migrate {table} --from-now`."
)


def draft_migration(past: Past, drift: Sequence[Difference], *, force: bool) -> Draft | None:
    """Works out the migration without changing the table. Returns None if no table has been made yet.

    `drift` lists how the table differs from today's config. If it has only settings of the layout, nothing is
    replayed. If it is empty, the files are read again, since a change of `read` settings does not show in it.
    With `force`, the migration overwrites conflicting changes by others.
    """
    settings, table, memory = past.settings, past.table, past.head.memory
    if table is None:
        if memory.loaded:
            raise Refused(
                f"{past.ref} no longer exists. Load it again with `loader rebuild {past.ref} SOURCE`."
            )
        return None
    if not drift or any(it.setting not in _SETTINGS_OF_LAYOUT for it in drift):
        try:
            return _Migration(past, ConfigChange(past, table, drift), force).draft()
        except (TableHeld, DeliveryError) as error:
            raise Refused(str(error)) from error
        except ServiceError as error:
            if kind_of(error.failure) is not Kind.DATA:
                raise
            cause = error.failure.message.rstrip(".")
            raise Refused(
                f"Today's config cannot be applied to the rows that are loaded: {cause}."
            ) from error
    wanted, live = adapted_to_config(settings, table, memory.definition), Rows.of(table)
    definition = after_migration(memory.definition, settings)
    definition |= {key: value for key, value in memory.definition.items() if key == ACCEPTED}
    ending = Ending(replace(memory, definition=definition))
    return Draft(wanted=wanted, change=RowChange(live, live), changes_rows=False, ending=lambda now: ending)


@dataclass
class _Migration:
    """Gathers the deliveries, replays them by today's config, and merges the result into the table."""

    past: Past
    change: ConfigChange
    force: bool
    overridable: list[str] = field(default_factory=list)
    """The reasons to refuse that --force overrides."""
    remarks: list[str] = field(default_factory=list)
    stopped: dict[str, Receipt] = field(default_factory=dict)
    """Maps the id of each delivery that is no longer loaded afterwards to its next receipt."""
    shadow: Shadow | None = None
    """The shadow into which files were read again, or None if the ledger was enough."""
    readable: dict[str, bool] = field(default_factory=dict)
    """Says by a delivery's id whether its files can be read, for those that `_gone` was asked about."""
    is_whole: bool = True
    """True if the new ledger has every row of every loaded delivery."""

    def draft(self) -> Draft:
        """Returns the table's new rows, with the queries that count what would be lost."""
        past = self.past
        hold_if_order_is_private(past.settings, by_key(self.change.table.fields))
        self._stop_replaced_uploads()
        deliveries, wanted = self._gather(self.change.derived_table())
        new = self._replay(deliveries, wanted)
        # The columns in which each row is to get a new value.
        fresh = {match_key(it.name) for it in wanted.fields} - set(self.change.new_keys.values())
        fresh |= {match_key(it.column) for it in self.change.drift if it.column and it.of_rows}
        if self._mode_columns(Rows.of(self.change.table), wanted, era=-1).keeps_ids:
            fresh.discard(match_key(past.settings.history.surrogate_key or ""))
        sides = self._sides(new.rows, wanted, fresh)
        if self._keeps_baseline:
            risks = list(conversion_risks(self.change, wanted, deliveries))
            if past.baseline and (lost := self._mode_columns(Rows.of(past.baseline), wanted, era=0).lost):
                risks.append(Risk(lost.count(), _ADOPTED_HISTORY, rows=lost))
        else:
            unfilled = unfilled_columns(past, wanted)
            changing = {*fresh, *sides.unrepeatable.columns, *(match_key(it.name) for it in unfilled)}
            risks = list(
                unrecorded_changes(self.change, sides.old, new.rows, changing, stops_some=bool(self.stopped))
            )
            if sides.identity:
                sides = sides.keeping(it.name for it in unfilled)
            else:
                risks += (Risk.of_lost_values(sides.live, it) for it in unfilled)
        merge = sides.merged(past.scratch, force=self.force)
        # The result is stored for the counts, so that no query has to repeat the whole merge.
        preview = past.scratch.keep_current("preview", merge.preview)
        previewed = replace(Rows.of(preview), fields=wanted.fields)
        risks += (Risk.of_conflicts(merge.conflicts), *check_risks(past, preview))
        if past.identity and self.change.changes_matching and not past.settings.clauses:
            risks.append(Risk(previewed.count_repeated(past.key_of(past.identity, wanted)), _NOT_UNIQUE))
        if self._keeps_baseline:
            risks += emptied_columns(self.change, previewed)
        if self._keeps_baseline and self.change.changes_matching:
            risks += deletions_by_others(self.change, sides, previewed)
        erasures, lapsing = carried_over(past, wanted)
        return Draft(
            wanted=wanted,
            change=RowChange(Rows.of(self.change.table), previewed, identity=past.identity),
            rows_at_swap=merge.result,
            risks=risks,
            overridable=[*self.overridable, *lapsing],
            remarks=self.remarks,
            ending=lambda now: self._ending(now, new, fresh, erasures),
        )

    def _sides(self, new: Rows, wanted: TableSpec, fresh: set[str]) -> Sides:
        """Gives the table and its replay by the old config the new columns, to merge them with `new`."""
        past, table, translator = self.past, self.change.table, self.change.translator
        made_by = self.change.made_by(past.head.memory.definition)

        def converted(rows: Rows) -> Rows:
            own = self._mode_columns(rows, wanted, era=-1)
            parsable = translator.without_stray_text(own.carried(), wanted) if self.shadow else own.carried()
            return own.paired(translator.converted(parsable, wanted, made_by), new)

        old = Rows.of(past.scratch.keep("old", converted(past.replayed(past.counted(), table))))
        sides = past.sides(
            replace(old, fields=wanted.fields),
            new,
            converted(Rows.of(table)),
            rereads=self.shadow is not None,
        )
        has_other_identity = self.change.changed_settings & {"mode", "key", "scope", "history"}
        identity = () if has_other_identity else sides.identity
        return replace(sides, identity=identity, unrepeatable=sides.unrepeatable.without(fresh))

    def _mode_columns(self, rows: Rows, wanted: TableSpec, *, era: int) -> ModeColumns:
        """Returns what converts the mode's own columns in these rows, such as `valid_from`, to today's.

        `era` says whose mode the rows are in: 0, the first era, for the baseline, and -1, the last, for the
        table.
        """
        today, ledger = self.past.settings, self.past.ledger
        before = (
            ledger.eras[era].settings(today) if self._keeps_baseline and ledger and ledger.eras else today
        )
        return ModeColumns(rows, before, today, wanted)

    def _gone(self, receipts: Sequence[Receipt]) -> list[Receipt]:
        """Returns those whose files can no longer be read. The bucket is asked once about each."""
        unknown = [it.entry for it in receipts if it.entry.id not in self.readable]
        answers = self.past.workers.map(self.past.can_be_read, unknown)
        self.readable.update(zip((it.id for it in unknown), answers, strict=True))
        return [it for it in receipts if not self.readable[it.entry.id]]

    @cached_property
    def _loaded(self) -> list[Receipt]:
        return [it for it in self.past.receipts.loaded if it.entry.id not in self.stopped]

    @cached_property
    def _keeps_baseline(self) -> bool:
        """False if the baseline holds rows from files that must be read again to take its place."""
        past = self.past
        if not past.has_unrecorded_files:
            return True
        then = past.head.memory.definition
        expressions = {match_key(it.name): it.expr for it in past.settings.columns if it.expr}

        def is_convertible(key: str) -> bool:
            return key in expressions and COMPUTED + key not in then and self.change.translator.converts(key)

        needs_files = self.change.changes_matching or bool(self.stopped) or not self.change.drift or not then
        needs_files |= not all(is_convertible(match_key(it.column or "")) for it in self.change.redefined)
        if not needs_files:
            return True
        # With no stored definition there may be changes that cannot be seen, so the files are only preferred.
        only_preferred = not then and self.change.drift and not any(it.of_rows for it in self.change.drift)
        return bool(only_preferred and self._gone(self._loaded))

    def _stop_replaced_uploads(self) -> None:
        """Under `resent: replace`, only the last upload of each name stays loaded."""
        loaded = sorted(self.past.receipts.loaded, key=lambda it: it.entry.file.created)
        newest = {it.entry.file.uri: it for it in loaded} if self.past.settings.resent == "replace" else {}
        for receipt in loaded:
            file, later = receipt.entry.file, newest.get(receipt.entry.file.uri, receipt)
            if later is not receipt and receipt.entry.parts is None:
                self._stop(receipt, replaced_verdict(file))

    def _gather(self, wanted: TableSpec) -> tuple[list[Recorded], TableSpec]:
        """Takes each loaded delivery from the ledger where that is enough, and else from its file.

        Returns the deliveries, and `wanted` with the columns and types that those files call for.
        """
        past = self.past
        recorded = {it.upload: it for it in past.counted()}
        eras = {it.era: it for it in recorded.values()}
        lacking = {era: self.change.translator.why_file_is_needed(it, wanted) for era, it in eras.items()}
        for era, reasons in lacking.items():
            of_era = [it for it in recorded.values() if it.era == era]
            if not reasons and depends_on_unrecorded_order(self.change, of_era, wanted):
                reasons.append("rows of a snapshot share the new key, and their order is not recorded")
        # The loss of a needed file is an objection. A preferred one is read only if it is still there.
        needed, preferred = [], []
        for receipt in self._loaded:
            own = recorded.get(upload_number(receipt.entry.id))
            is_in_baseline = own is None and past.has_unrecorded_files and past.may_lack_rows(receipt, None)
            if is_in_baseline and self._keeps_baseline:
                continue
            is_thinned = past.may_lack_rows(receipt, own) and (
                self.change.changes_matching or any(lacking.values())
            )
            was_filtered = own is None and receipt.staged_rows and "where" in self.change.changed_settings
            if is_in_baseline or is_thinned or was_filtered or (own and lacking[own.era]):
                needed.append(receipt)
            elif not self.change.drift or receipt.bad_rows:
                # Other `read` settings or types may give other rows.
                preferred.append(receipt)
        # A snapshot that a newer one has replaced entirely gives the table no row, so it is not needed.
        deciding = {it.entry.id for it in deciding_receipts(past, self._loaded)}
        preferred += [it for it in needed if it.entry.id not in deciding]
        needed = [it for it in needed if it.entry.id in deciding]
        self._do_without(self._gone(preferred), recorded, lacking)
        if reread := [*needed, *(it for it in preferred if self.readable[it.entry.id])]:
            reasons = [reason for it in lacking.values() for reason in it]
            wanted = self._read(reread, recorded, wanted, reasons)
        deliveries = in_order_of_receipts(recorded.values(), self._loaded)
        if "as_of" in self.change.changed_settings or ACCEPTED in past.head.memory.definition:
            deliveries = [replace(it, as_of=self._as_of(it.name, it.created)) for it in deliveries]
        forced = {upload_number(it.entry.id) for it in self._loaded if it.entry.force}
        return [
            replace(it, is_judged=self.change.changes_matching and it.upload not in forced)
            for it in deliveries
        ], wanted

    def _do_without(
        self, unread: Sequence[Receipt], recorded: dict[int, Recorded], lacking: dict[int, list[str]]
    ) -> None:
        """Keeps the recorded rows of files that are gone where they suffice, and drops the others.

        `recorded` maps upload numbers to deliveries, and is changed in place. `lacking` gives for each era
        the reasons why its recorded rows do not suffice.
        """
        kept, would_mix, today = [], False, era_of(self.past.settings)
        # With no drift, the command can only be meant to read the files by other settings.
        rereads = not (self.change.drift or ACCEPTED in self.past.head.memory.definition)
        for receipt in unread:
            own = recorded.get(upload_number(receipt.entry.id))
            if own and not lacking[own.era]:
                kept.append(receipt.entry.file.uri)
                would_mix |= rereads and own.rules.definition != today.definition
            elif receipt.staged_rows:
                recorded.pop(upload_number(receipt.entry.id), None)
                self.is_whole = False
        if kept:
            (self.overridable if would_mix else self.remarks).append(
                f"These files are gone, so their rows stay as they were read: {listed(kept)}."
            )

    def _read(
        self,
        receipts: Sequence[Receipt],
        recorded: dict[int, Recorded],
        wanted: TableSpec,
        reasons: Sequence[str],
    ) -> TableSpec:
        """Reads these files in place of their recorded rows, and returns the table that they then need.

        `recorded` is changed in place. `reasons` say why the ledger is not enough, for the message if a file
        is gone.
        """
        past, settings = self.past, self.past.settings
        uploads = {upload_number(it.entry.id): it for it in receipts}
        # The table gets the columns and types that a new one would, if all its rows come from these files.
        has_only_these = recorded.keys() <= uploads.keys() and not self._has_baseline
        is_from_scratch = settings.create_table and has_only_these and not self._gone(receipts)
        entries = (
            replace(for_shadow(it.entry), as_of=self._as_of(it.entry.file.name, it.entry.file.created))
            for it in receipts
        )
        unguarded = {"resent": "add", "allow": (*settings.allow, *_HOLDS_OF_ORDER), "max_delete_percent": 100}
        self.shadow, read = past.read(
            ShadowLoad("files", tuple(entries), None if is_from_scratch else wanted, settings=unguarded)
        )
        self.overridable += lost_files(self.shadow.failed)
        failed = {upload_number(it.entry.id): it.verdict for it in self.shadow.failed}
        gone = {upload for upload, verdict in failed.items() if verdict.code in GONE}
        if gone and reasons:
            self.overridable.append(f"The ledger is not enough, as {'; '.join(dict.fromkeys(reasons))}.")
        for upload, receipt in uploads.items():
            if upload in gone and upload in recorded:
                continue  # Under --force, the recorded rows are converted as they are.
            recorded.pop(upload, None)
            if upload in failed:
                self._stop(receipt, failed[upload])
        recorded |= {it.upload: it for it in read}
        if self.shadow.table is None:
            return wanted
        others = [it for it in wanted.fields if not find_field(self.shadow.table.fields, it.name)]
        return self.change.with_traits_and_layout(
            replace(self.shadow.table, fields=(*self.shadow.table.fields, *self.change.filled_among(others)))
        )

    @property
    def _has_baseline(self) -> bool:
        return self._keeps_baseline and self.past.baseline is not None

    def _as_of(self, name: str, created: datetime) -> datetime:
        route = self.past.route_of(name)
        return (route and route.as_of) or created

    def _replay(self, deliveries: Sequence[Recorded], wanted: TableSpec) -> Replay:
        """Applies the deliveries to the converted baseline by today's config, and fills a new ledger."""
        past, settings = self.past, self.past.settings
        new = past.replay(wanted, self._new_ledger(deliveries, wanted))
        if self._keeps_baseline and past.baseline:
            definition = self.change.baseline_definition
            adopted = self._mode_columns(Rows.of(past.baseline), wanted, era=0).carried("GENERATE_UUID()")
            baseline = self.change.translator.converted(adopted, wanted, definition)
            if new.ledger.baseline:
                baseline = Rows.of(past.scratch.fill(new.ledger.baseline, baseline))
            new.start_with(baseline)
        if self._keeps_baseline and past.has_unrecorded_files and past.marks:
            new.start_with_marks(past.marks)

        def translate(delivery: Recorded) -> Translation:
            is_todays = self.shadow is not None and delivery.source is not past.reader
            if is_todays:
                return Translation(settings, replayed_fields(settings, wanted, delivery.source))
            return self.change.translator.of(delivery, wanted)

        ordered = [replace(it, place=place) for place, it in enumerate(past.in_order(deliveries, settings))]
        try:
            new.apply(stage(past.scratch, ordered, translate), era=era_of(settings))
        except TableHeld as held:
            problem, scratch = held.faults[0].problem, str(new.table.ref)
            if scratch not in problem:
                raise
            # These rows are the baseline's, so the usual advice to mend the table would not be enough.
            problem = problem.replace(scratch, str(past.ref))
            raise Refused(_UNFIT_BASELINE.format(problem=problem, table=past.ref)) from held
        receipts = {upload_number(it.entry.id): it for it in self._loaded}
        for upload, error in new.stopped.items():
            self._stop(receipts[upload], verdict_for(error, receipts[upload].entry.file))
            self.overridable += lost_files([self.stopped[receipts[upload].entry.id]])
        self._keep_undone(new, wanted, translate)
        return new

    def _keep_undone(
        self, new: Replay, wanted: TableSpec, translate: Callable[[Recorded], Translation]
    ) -> None:
        """Records the undone deliveries for `restore`, or else notes that it cannot go back past the undo."""
        undone = [it for it in self.past.recorded() if it.undone] if new.ledger.records else []
        if not undone:
            return
        try:
            if not any(self.change.translator.why_file_is_needed(it, wanted) for it in undone):
                new.only_record(stage(self.past.scratch, undone, translate), era_of(self.past.settings))
                return
        except (DeliveryError, ServiceError) as error:
            if isinstance(error, ServiceError) and kind_of(error.failure) is not Kind.DATA:
                raise
        since = max(filter(None, (new.ledger.exact_from, *(it.undone for it in undone))))
        new.ledger = replace(new.ledger, exact_from=since)

    def _new_ledger(self, deliveries: Sequence[Recorded], wanted: TableSpec) -> Ledger:
        """Returns the empty ledger for the replay to fill. It inherits the gaps of the old one."""
        past, own = self.past, self.past.ledger
        ledger = Ledger(past.scratch.new_table("ledger", is_lasting=True), can_record(past.settings))
        if not ledger.records:
            return ledger
        stated = {self.change.new_keys.get(key, key) for it in deliveries for key in it.source.ledger.stated}
        stated |= set(named(self.change.translator.definition, COMPUTED))
        last = past.head.last_commit
        began = own.began if own else last.at + timedelta.resolution if last else None
        rereads_all = all(it.source is not past.reader for it in deliveries)
        return replace(
            ledger,
            baseline=past.scratch.new_table("baseline", is_lasting=True) if self._has_baseline else None,
            # Files from before `began` are only in the baseline, unless they were read again.
            began=began if self._keeps_baseline and past.has_unrecorded_files else None,
            # The table cannot be restored to a time before this.
            exact_from=own.exact_from if own else began,
            # Pruning keeps its schedule. The rows that it removed are back only if all were read again.
            tidied=own.tidied if own else None,
            pruned=own.pruned if own and not rereads_all else None,
            # New deliveries are numbered from here. Each filled column counts as filled since era 0.
            count=len(self._loaded),
            stated=dict.fromkeys(sorted(stated), 0),
        )

    def _stop(self, receipt: Receipt, verdict: Verdict) -> None:
        """Notes that a loaded delivery no longer counts after the migration, with its next receipt."""
        entry = replace(receipt.entry, round=receipt.entry.round + 1)
        self.stopped[entry.id] = Receipt(entry, verdict, receipt.finished)

    def _recounted(self) -> Iterator[Receipt]:
        """Yields new receipts for the files that have other rows now, as when a bad row fits a new type."""
        reread = {it.entry.id: it for it in self.shadow.loaded} if self.shadow else {}
        for old in self._loaded:
            if (new := reread.get(old.entry.id)) and (old.bad_rows or old.rows != new.rows or new.bad_rows):
                yield replace(
                    old,
                    entry=replace(old.entry, round=old.entry.round + 1, set_aside=new.entry.set_aside),
                    rows=new.rows,
                    bad_rows=new.bad_rows,
                    bad_row_keys=new.bad_row_keys,
                    remarks=new.remarks,
                )

    def _ending(self, now: datetime, new: Replay, fresh: set[str], erasures: Erasures | None) -> Ending:
        """Returns the receipts to write, and what the head is to remember after the swap.

        `new` is the replay whose ledger the table takes over. `fresh` are the columns in which each row got a
        new value, so that the table and that ledger agree in them.
        """
        past, memory = self.past, self.past.head.memory
        fields, rereads = self.change.table.fields, self.shadow is not None
        unrepeatable = sorted(recorded_otherwise(past.settings, past.ledger, fields, rereads=rereads))
        ledger = replace(
            new.ledger,
            tidied=new.ledger.tidied or now,
            rematched=now if self.change.changes_matching else (past.ledger or new.ledger).rematched,
            unrepeatable=tuple(
                self.change.new_keys.get(key, key) for key in unrepeatable if key not in fresh
            ),
        )
        if not self.is_whole:  # An undo or a restore would need the deliveries that are missing.
            ledger = replace(ledger, pruned=now, exact_from=now)
        inferred = {self.change.new_keys.get(key, key): it for key, it in memory.inferred.items()}
        inferred = self.change.types_in_files | inferred
        if self.shadow:
            inferred = dict(self.shadow.memory.inferred)
            memory = replace(memory, habits=self.shadow.memory.habits)
        definition = after_migration(memory.definition, past.settings) if memory.loaded else memory.definition
        mode = new.memory if memory.loaded else memory.mode
        memory = replace(memory, inferred=inferred, definition=definition, mode=mode, volumes=None)
        memory = replace(memory, ledger=ledger if memory.loaded else None, erasures=erasures)
        changed = {it.entry.id: it for it in self._recounted()} | self.stopped
        receipts = (replace(it, entry=replace(it.entry, recorded=now)) for it in changed.values())
        return Ending(memory, tuple(receipts))
