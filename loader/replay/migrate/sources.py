"""Decides for each loaded delivery whether a migration takes it from the ledger, or reads its file again.

The baseline is a copy of the table from before the first recorded delivery. An era is a run of deliveries
that were loaded under the same settings.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from loader.model.columns.names import find_field, match_key
from loader.model.errors import DeliveryError
from loader.model.values import SourceFile, TableSpec
from loader.model.wording import listed
from loader.planning.ledger.recording import era_of
from loader.planning.ledger.state import PARSING
from loader.planning.schema.definition import COMPUTED
from loader.replay.migrate.config_change import ConfigChange
from loader.replay.migrate.risks import depends_on_unrecorded_order
from loader.replay.migrate.shared_files import TAKEN_ONCE, SharedFiles
from loader.replay.past.gathering import Gathered, deciding_receipts, upload_of
from loader.replay.past.ledger_reader import Recorded
from loader.replay.swap.drafts import GONE, lost_files
from loader.replay.workspace.shadows import ShadowLoad, for_shadow
from loader.state.protocol.deliveries import Entry, Receipt, Verdict, replaced_verdict, verdict_for

_HOLDS_OF_ORDER = ("likely_part", "out_of_order", "far_ahead", "below_watermark", "moved_rows")
"""A shadow only collects the files' rows. The replay that follows judges them by these holds."""


class Sources:
    """Gathers the deliveries for a migration, and notes those that no longer load."""

    def __init__(self, change: ConfigChange) -> None:
        self.past, self.change = change.past, change
        self.overridable: list[str] = []
        """The reasons to refuse that --force overrides."""
        self.remarks: list[str] = []
        self.stopped: dict[str, Receipt] = {}
        """Maps the id of each delivery that is no longer loaded afterwards to its next receipt."""
        self._readable: dict[str, bool] = {}
        self._stop_replaced_uploads()
        self.loaded = [it for it in self.past.receipts.loaded if it.entry.id not in self.stopped]
        self.gathered = Gathered(self.past, self.loaded)

    @cached_property
    def keeps_baseline(self) -> bool:
        """False if the baseline holds rows from files that must be read again to take its place."""
        past = self.past
        if not past.has_unrecorded_files:
            return True
        then = past.head.memory.definition
        expressions = {match_key(it.name): it.expr for it in past.settings.columns if it.expr}

        def is_convertible(key: str) -> bool:
            return key in expressions and COMPUTED + key not in then and self.change.translator.converts(key)

        needs_files = self.change.changes_matching or bool(self.stopped) or not past.drift or not then
        needs_files |= not all(is_convertible(match_key(it.column or "")) for it in self.change.redefined)
        if not needs_files:
            return True
        # With no stored definition there may be changes that cannot be seen, so the files are only preferred.
        only_preferred = not then and past.drift and not any(it.of_rows for it in past.drift)
        return bool(only_preferred and self._gone(self.loaded))

    def gather(self, wanted: TableSpec) -> tuple[list[Recorded], TableSpec]:
        """Returns the deliveries to replay, and `wanted` with the columns and types that files call for."""
        past, change, gathered = self.past, self.change, self.gathered
        lacking = self._why_eras_need_files(wanted)
        # The loss of a needed file is an objection. A preferred one is read only if it is still there.
        needed, preferred = [], []
        reasons = [reason for it in lacking.values() for reason in it]
        replayed = [it for it in self.loaded if not (self._is_in_baseline(it) and self.keeps_baseline)]
        shared, parsing = SharedFiles(past.settings, replayed), era_of(past.settings).definition[PARSING]
        for receipt in replayed:
            own, may_lack = gathered.recorded(receipt), gathered.lacks(receipt)
            is_thinned = may_lack and (change.changes_matching or any(lacking.values()))
            was_filtered = own is None and receipt.staged_rows and "where" in change.changed_settings
            if self._is_in_baseline(receipt) or is_thinned or was_filtered or (own and lacking[own.era]):
                needed.append(receipt)
            elif shared.is_recorded_otherwise(receipt, own):
                needed.append(receipt)
                reasons.append(TAKEN_ONCE)
            elif not past.drift or receipt.bad_rows or (own and own.rules.definition[PARSING] != parsing):
                # Other `read` settings or types may give other rows.
                preferred.append(receipt)
        # A snapshot that a newer one has replaced entirely gives the table no row, so it is not needed.
        deciding = {it.entry.id for it in deciding_receipts(past, self.loaded)}
        preferred += [it for it in needed if it.entry.id not in deciding]
        needed = [it for it in needed if it.entry.id in deciding]
        needed, preferred = shared.with_all_sharers(needed, preferred, self._gone)
        self._do_without(self._gone(preferred), lacking)
        if reread := [*needed, *(it for it in preferred if self._readable[it.entry.id])]:
            wanted = self._read(reread, wanted, reasons)
        forced = {upload_of(it) for it in self.loaded if it.entry.force}
        return [
            replace(it, is_judged=change.changes_matching and it.upload not in forced)
            for it in self.dated(gathered.of(self.loaded))
        ], wanted

    def dated(self, deliveries: list[Recorded]) -> list[Recorded]:
        """Gives the deliveries the dates of today's `as_of`, if they may have had another."""
        if "as_of" in self.change.changed_settings or self.past.accepted_at:
            return [replace(it, as_of=self.past.as_of(it.name, it.created)) for it in deliveries]
        return deliveries

    def stop_refused(self, errors: Mapping[int, DeliveryError]) -> None:
        """Notes the deliveries that the replay has held or rejected. `errors` are by upload number."""
        for receipt in self.loaded:
            if error := errors.get(upload_of(receipt)):
                self._stop(receipt, verdict_for(error, receipt.entry.file))
                self.overridable += lost_files([self.stopped[receipt.entry.id]])

    def new_receipts(self) -> list[Receipt]:
        """Returns those of the stopped deliveries, and of files whose rows or bad rows may have changed."""
        shadow, changed = self.gathered.shadow, {}
        reread = {it.entry.id: it for it in shadow.loaded} if shadow else {}
        for old in self.loaded:
            if (new := reread.get(old.entry.id)) and (old.bad_rows or old.rows != new.rows or new.bad_rows):
                changed[old.entry.id] = replace(
                    old,
                    entry=replace(old.entry, round=old.entry.round + 1, set_aside=new.entry.set_aside),
                    applied=old.order_time,
                    rows=new.rows,
                    bad_rows=new.bad_rows,
                    bad_row_keys=new.bad_row_keys,
                    remarks=new.remarks,
                )
        return list((changed | self.stopped).values())

    def _is_in_baseline(self, receipt: Receipt) -> bool:
        gathered = self.gathered
        return not gathered.recorded(receipt) and self.past.has_unrecorded_files and gathered.lacks(receipt)

    def _why_eras_need_files(self, wanted: TableSpec) -> dict[int, list[str]]:
        """Maps each era of the ledger to the reasons, if any, why its recorded rows are not enough."""
        recorded, lacking = self.gathered.of(self.loaded), {}
        for era in sorted({it.era for it in recorded}):
            of_era = [it for it in recorded if it.era == era]
            lacking[era] = self.change.translator.why_file_is_needed(of_era[-1], wanted)
            if not lacking[era] and depends_on_unrecorded_order(self.change, of_era, wanted):
                lacking[era].append("rows of a snapshot share the new key, and their order is not recorded")
        return lacking

    def _do_without(self, unread: Sequence[Receipt], lacking: Mapping[int, list[str]]) -> None:
        """Keeps the recorded rows of files that are gone, unless their era is `lacking` something."""
        kept, would_mix, today = [], False, era_of(self.past.settings)
        # With no drift, the command can only be meant to read the files by other settings.
        rereads = not (self.past.drift or self.past.accepted_at)
        for receipt in unread:
            own = self.gathered.recorded(receipt)
            if own and not lacking[own.era]:
                kept.append(receipt.entry.file.uri)
                would_mix |= rereads and own.rules.definition != today.definition
            else:
                self.gathered.drop(receipt, still_counts=True)
        if kept:
            (self.overridable if would_mix else self.remarks).append(
                f"These files are gone, so their rows stay as they were read: {listed(kept)}."
            )

    def _read(self, receipts: Sequence[Receipt], wanted: TableSpec, reasons: Sequence[str]) -> TableSpec:
        """Reads these files in place of their recorded rows, and returns the table that they then need.

        `reasons` say why the ledger is not enough, for the message if a file is gone.
        """
        past, settings, gathered = self.past, self.past.settings, self.gathered
        by_id = {it.entry.id: it for it in receipts}
        unread = [it for it in self.loaded if it.entry.id not in by_id]
        # The table gets the columns and types that a new one would, if all its rows come from these files.
        has_only_these = not (gathered.of(unread) or (self.keeps_baseline and past.baseline))
        is_from_scratch = settings.create_table and has_only_these and not self._gone(receipts)
        entries = tuple(for_shadow(past.dated(it)) for it in self._own_files(by_id))
        unguarded = {"resent": "add", "allow": (*settings.allow, *_HOLDS_OF_ORDER), "max_delete_percent": 100}
        shadow = gathered.read(
            ShadowLoad("files", entries, None if is_from_scratch else wanted, settings=unguarded)
        )
        self.overridable += lost_files(shadow.failed)
        if reasons and any(it.verdict.code in GONE for it in shadow.failed):
            self.overridable.append(f"The ledger is not enough, as {'; '.join(dict.fromkeys(reasons))}.")
        for failed in (*shadow.failed, *(it for it in shadow.receipts if it.verdict.is_repeat)):
            # Under --force, the recorded rows of a file that is gone are converted as they are.
            if not (failed.verdict.code in GONE and gathered.recorded(failed)):
                gathered.drop(failed, still_counts=False)
                self._stop(by_id[failed.entry.id], failed.verdict)
        if shadow.table is None:
            return wanted
        others = [it for it in wanted.fields if not find_field(shadow.table.fields, it.name)]
        fields = (*shadow.table.fields, *self.change.filled_among(others))
        return self.change.with_traits_and_layout(replace(shadow.table, fields=fields))

    def _own_files(self, reread: Container[str]) -> Iterator[Entry]:
        """Yields the deliveries with these ids, without the files whose rows an earlier, unread one has.

        Where rows are only added, a file that several manifests list was loaded with the first of them. That
        one is only left unread if it is in the baseline.
        """
        held: set[SourceFile] = set()
        for entry in (it.entry for it in self.loaded):
            if entry.id not in reread:
                held.update(entry.parts if entry.parts and self.past.settings.traits.only_adds_rows else ())
            else:
                yield replace(entry, parts=entry.parts and tuple(it for it in entry.parts if it not in held))

    def _gone(self, receipts: Sequence[Receipt]) -> list[Receipt]:
        """Returns those whose files can no longer be read. The bucket is asked once about each."""
        unknown = [it.entry for it in receipts if it.entry.id not in self._readable]
        answers = self.past.landing.workers.map(self.past.can_be_read, unknown)
        self._readable.update(zip((it.id for it in unknown), answers, strict=True))
        return [it for it in receipts if not self._readable[it.entry.id]]

    def _stop_replaced_uploads(self) -> None:
        """Under `resent: replace`, only the last upload of each name stays loaded."""
        loaded = sorted(self.past.receipts.loaded, key=lambda it: it.entry.file.created)
        newest = {it.entry.file.uri: it for it in loaded} if self.past.settings.resent == "replace" else {}
        for receipt in loaded:
            file, later = receipt.entry.file, newest.get(receipt.entry.file.uri, receipt)
            if later is not receipt and receipt.entry.parts is None:
                self._stop(receipt, replaced_verdict(file))

    def _stop(self, receipt: Receipt, verdict: Verdict) -> None:
        """Notes that a loaded delivery no longer counts after the migration, with its next receipt."""
        entry = replace(receipt.entry, round=receipt.entry.round + 1)
        self.stopped[entry.id] = Receipt(entry, verdict, receipt.finished)
