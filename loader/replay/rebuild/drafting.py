"""`loader rebuild`: the table becomes what the files of a source give, and starts new receipts.

A rebuild is also the way out for a table whose state is damaged, so it trusts no ledger. It compares rows
instead, and objects to the loss of any row or value that the files do not give again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from loader.config.column_roles import identifying_columns, matching_roles, ordering_roles
from loader.model.columns.names import find_field, match_key
from loader.model.frozen import frozen
from loader.model.patterns.name_clues import without_version
from loader.model.sql.references import BUILT_IN, references
from loader.model.values import Field, SourceFile, TableSpec
from loader.model.wording import listed
from loader.planning.ledger.layout import can_record
from loader.planning.ledger.state import Ledger
from loader.planning.schema.adapting import (
    adapted_to_config,
    old_names,
    with_declared_traits,
    with_inherited_traits,
    with_layout,
)
from loader.planning.schema.assignments import assignments, depends_on_time
from loader.planning.schema.changes import describe_type
from loader.planning.schema.definition import ACCEPTED, COMPUTED, after_migration, named, own_columns_of
from loader.planning.schema.differences import Difference
from loader.replay.erasing import carried_over
from loader.replay.past.table_past import Past
from loader.replay.requests import Rebuild
from loader.replay.sql.row_changes import RowChange
from loader.replay.sql.row_sets import Rows
from loader.replay.swap.drafts import UNEXPLAINED_ROWS, Draft, Ending, Risk, lost_files
from loader.replay.withheld import Withheld
from loader.replay.workspace.shadows import Shadow, ShadowLoad, for_shadow
from loader.state.protocol.batches import LOADED
from loader.state.protocol.deliveries import (
    UNDONE,
    Entry,
    Receipt,
    content_id,
    delivery_id,
    last_rounds,
    replaced_verdict,
)
from loader.state.protocol.swaps import WHOLE_TABLE, Workspace

_JUDGED_AGAIN = ("duplicate", "no_rows")
"""The codes of skips that depend on other deliveries or on the mode."""
_LOST_ROWS = (
    f"{UNEXPLAINED_ROWS} Such rows were there before the loader, were written or changed by others, come "
    "from files that are missing, or were read with other settings."
)


def draft_rebuild(
    past: Past,
    request: Rebuild,
    workspace: Workspace,
    drift: Sequence[Difference],
    unfinished: Sequence[Entry],
) -> Draft:
    """Loads the request's files into a shadow, and works out what the table would lose by taking its rows.

    `workspace` is the stored record of this run, which has the new epoch. `drift` lists how the table differs
    from today's config. `unfinished` are the deliveries of an open batch that can never be finished, which
    are loaded too.
    """
    settings, table, definition = past.settings, past.table, past.head.memory.definition
    entries = _SourceFiles(past).entries(request.files, workspace.known, unfinished)
    # The shadow starts with the table's columns. If the config changes those, the files decide them anew.
    start = table
    if any(it.stops or it.column for it in drift if it.setting != "partition_by"):
        # A table that the loader may not make keeps its own columns.
        start = adapted_to_config(settings, table, {}) if table and not settings.create_table else None
    ledger = Ledger(past.scratch.named_table("ledger", is_lasting=True), can_record(settings))
    shadow = past.load_shadow(ShadowLoad(WHOLE_TABLE, entries, start, keeps_habits=False, ledger=ledger))
    past.shadows.append(shadow)
    losses = _Losses(past, entries, shadow, drift)

    def ending(now: datetime) -> Ending:
        # The new ledger knows nothing of the table before now, and its first pruning is timed from now.
        made = replace(shadow.memory.ledger or ledger, exact_from=now, tidied=now)
        memory = replace(shadow.memory, definition=after_migration(definition, settings), ledger=made)
        return Ending(replace(memory, erasures=erasures), epoch=workspace.epoch)

    wanted, made = table, shadow.table and replace(shadow.table, ref=past.ref)
    if made:
        wanted = (
            with_layout(settings, with_inherited_traits(settings, made, table), table, definition)
            if table
            else with_declared_traits(settings, made)
        )
    erasures, lapsing = carried_over(past, wanted)
    if wanted is None:
        return Draft(
            wanted=None, overridable=lost_files(losses.stopped()), ending=ending, replayed=shadow.receipts
        )
    live = Rows.of(table) if table else Rows.none(wanted.fields)
    new, identity = (
        Rows.of(shadow.table) if shadow.table else Rows.none(live.fields),
        identifying_columns(settings),
    )
    surrogate = settings.history.surrogate_key if settings.traits.keeps_history else None
    lacking = losses.lacking_files()
    return Draft(
        wanted=wanted,
        change=RowChange(
            live,
            # A version in a history keeps its surrogate key, to which other tables may refer.
            new.with_values_of(live, [surrogate] if surrogate else [], identity),
            identity=tuple(identity),
        ),
        risks=losses.risks(table) if table else (),
        overridable=[*lost_files(losses.stopped()), *lapsing],
        remarks=[f"The source lacks files as they were loaded: {listed(lacking)}."] if lacking else [],
        replayed=shadow.receipts,
        ending=ending,
    )


@frozen
class _SourceFiles:
    """Decides which deliveries a rebuild loads, and which keep the verdict that a person gave them."""

    past: Past

    def entries(
        self, files: Iterable[SourceFile], known: Sequence[str], unfinished: Sequence[Entry]
    ) -> tuple[Entry, ...]:
        """Returns the deliveries for the shadow: those of the source's `files`, and the `unfinished` ones.

        `known` are the keys of the receipts that existed when the source was listed. A delivery that ended
        later is added, as the listing may have missed it. So are those that a person has decided on, and
        repeats of undone files. An entry with a `verdict` is not loaded, and only gets that receipt again.
        """
        past, listed_rounds = self.past, set(known)
        earlier = {it.entry.id: it for it in past.receipts.last}
        entries = {entry.id: for_shadow(entry) for entry in unfinished}
        for file in files:
            if route := past.route_of(file.name):
                was = earlier.get(delivery_id(file))
                entry = past.landing.entry_for(file, route, force=bool(was and was.entry.force))
                if not entry.waits:  # It stays in the table's own inbox until its files come.
                    entries[entry.id] = entry
        rivals = {without_version(it.entry.file.uri) for it in past.receipts.loaded if it.entry.id in entries}
        later = [
            it
            for it in past.receipts.last
            if not past.receipts.is_among(it, listed_rounds)
            or it.verdict.is_by_person
            or self._repeats_undone(it)
            or (it.verdict.code == "resent" and without_version(it.entry.file.uri) in rivals)
        ]
        entries |= {entry.id: entry for entry in self._by_todays_config(later, beside=entries)}
        return self._without_replaced(tuple(entries.values()))

    def _by_todays_config(self, receipts: Sequence[Receipt], beside: Iterable[str]) -> list[Entry]:
        """Turns receipts into entries for the shadow. `beside` are the ids of its other deliveries."""
        past, replayed = self.past, {*beside, *(it.entry.id for it in receipts)}
        loaded_names = {it.entry.file.uri for it in past.receipts.loaded if it.entry.id in replayed}
        versioned = set(map(without_version, loaded_names))
        entries = []
        for receipt in receipts:
            entry, verdict, file = for_shadow(receipt.entry), receipt.verdict, receipt.entry.file
            if route := past.route_of(file.name):
                entry = replace(entry, as_of=route.as_of or file.created)
            has_rival = file.uri in loaded_names or (verdict.state, verdict.code) == ("held", "duplicate")
            has_rival |= verdict.code == "resent" and without_version(file.uri) in versioned
            if verdict != LOADED and past.settings.resent != "add" and has_rival:
                stands = True  # A shadow might prefer it to the other upload. A retry judges it properly.
            elif verdict.code in _JUDGED_AGAIN:
                stands = self._repeats_undone(receipt) or not past.can_be_read(entry)
            else:
                stands = verdict.state in ("skipped", UNDONE)
            entries.append(replace(entry, verdict=verdict) if stands else entry)
        return entries

    def _without_replaced(self, entries: tuple[Entry, ...]) -> tuple[Entry, ...]:
        """Under `resent: replace`, only the last upload of each name is loaded."""
        if self.past.settings.resent != "replace":
            return entries
        to_load = sorted((it.file for it in entries if it.verdict is None), key=lambda it: it.created)
        newest = {file.uri: file for file in to_load}
        return tuple(
            it
            if it.verdict or newest[it.file.uri] == it.file
            else replace(it, verdict=replaced_verdict(it.file))
            for it in entries
        )

    def _repeats_undone(self, receipt: Receipt) -> bool:
        """True for a second upload of undone bytes, which must not bring back the removed rows."""
        return receipt.verdict.is_repeat and content_id(receipt.entry.file) in self._undone_contents

    @cached_property
    def _undone_contents(self) -> set[str]:
        receipts = self.past.receipts
        undone = {content_id(it.entry.file) for it in receipts.last if it.verdict.code == UNDONE}
        return undone - {content_id(it.entry.file) for it in receipts.loaded}


@frozen
class _Losses:
    """Finds what the table has and the shadow lacks.

    Where a changed config makes rows differ on purpose, the comparison leaves out the changed columns, or
    gives way to a count of the rows that the receipts explain. Files are matched with the loaded ones by
    name, so a copy in another place counts.
    """

    past: Past
    entries: tuple[Entry, ...]
    shadow: Shadow
    drift: Sequence[Difference]

    def stopped(self) -> list[Receipt]:
        """Returns the shadow's receipts for deliveries that loaded before, and no longer do."""
        loaded = self.past.receipts.loaded
        ids, names = {it.entry.id for it in loaded}, {it.entry.file.name for it in loaded}
        names -= {it.entry.file.name for it in self.shadow.loaded}
        problems = (it for it in last_rounds(self.shadow.receipts) if it.verdict.is_problem)
        return [it for it in problems if it.entry.id in ids or it.entry.file.name in names]

    def lacking_files(self) -> list[str]:
        """Returns the URIs of loaded deliveries that the source lacks, and that no newer upload replaces."""
        replaced = {it.file.name for it in self.entries} if self.past.settings.resent == "replace" else ()
        return sorted({it.entry.file.uri for it in self._left_out if it.entry.file.name not in replaced})

    def risks(self, table: TableSpec) -> list[Risk]:
        """Returns the queries that count the rows and values which the rebuild would lose."""
        past, live = self.past, Rows.of(table)
        withheld, lost_columns = (
            Withheld(past.settings, past.head.memory.definition),
            self._lost_columns(table),
        )
        shadows = [self.shadow, *filter(None, [self._as_before()])]
        replays = [Rows.of(it.table) for it in shadows if it.table] or [Rows.none(live.fields)]
        # Rows that today's `where` drops are meant to go. `is_spared` is the condition for the others, or
        # None if the table's columns cannot tell.
        is_spared, risks = withheld.is_spared(live.fields, replays[0].fields), []
        names = [] if self._has_other_rules else self._compared(live, replays[0], lost_columns)
        if names and is_spared:
            risks.append(Risk(live.where(is_spared).count_absent_from(replays, names), _LOST_ROWS))
        is_exact = bool(risks) and not self._changed_columns
        if not is_exact or withheld.may_erase:
            risks.append(Risk(f"{live.count()} - {past.rows_written}", _LOST_ROWS, "rows go"))
        risks += (Risk.of_lost_values(live, it) for it in lost_columns)
        if not is_exact:
            text = "The source lacks {count} files as they were loaded, so their rows may be lost."
            risks.append(Risk(str(len(self.lacking_files())), text, "rows go or change"))
        return risks

    def _as_before(self) -> Shadow | None:
        """Loads only the deliveries that the table had, in its order, unless the first shadow did just that.

        A file that is loaded for the first time may overwrite or delete rows, which is no loss. This second
        shadow shows that those rows came from files.
        """
        past, shadow, traits = self.past, self.shadow, self.past.settings.traits
        if traits.only_adds_rows or not shadow.table or self._has_other_rules:
            return None
        places = {it.entry.file.name: place for place, it in enumerate(past.receipts.loaded)}
        loaded = [it.entry for it in sorted(shadow.loaded, key=lambda it: (it.finished, it.entry.position))]
        entries = [it for it in loaded if it.file.name in places]
        if in_order := traits.order_matters(past.settings):
            entries.sort(key=lambda it: places[it.file.name])
        if entries in ([], loaded):
            return None
        load = ShadowLoad.as_accepted("earlier", entries, shadow.table, past.settings)
        ledger = Ledger(past.scratch.named_table("earlier_marks"), can_record(past.settings))
        return past.load_shadow(replace(load, keeps_order=in_order, ledger=ledger))

    def _compared(self, live: Rows, new: Rows, lost_columns: Sequence[Field]) -> list[str]:
        """Returns the columns in which the same files must give the same values as before."""
        settings = self.past.settings
        left_out = self._changed_columns | {match_key(it.name) for it in lost_columns}
        left_out.add(match_key(settings.history.surrogate_key or ""))
        assigned = assignments(settings, live.fields)
        left_out |= {key for key, texts in assigned.items() if any(map(_depends_on_circumstances, texts))}
        return [
            it.name
            for it in live.fields
            if find_field(new.fields, it.name) and match_key(it.name) not in left_out
        ]

    def _lost_columns(self, table: TableSpec) -> list[Field]:
        """Returns the table's columns that no file fills, although the config has not given them up."""
        past, made, definition = self.past, self.shadow.table, self.past.head.memory.definition
        if made is None:
            return []
        given_up = [*past.settings.exclude, *old_names(past.settings, table).values()]
        given_up += [*named(definition, COMPUTED), *own_columns_of(definition)]
        lacked = [set(it.lacked) for it in self.shadow.loaded]
        unfilled = (
            set(map(match_key, set.intersection(*lacked))) - past.filled_by_sql(made) if lacked else set()
        )

        def is_lost(field: Field) -> bool:
            new = find_field(made.fields, field.name)
            return new is None or (match_key(new.name) in unfilled and not new.default)

        may_go = set(map(match_key, given_up))
        return [it for it in table.fields if match_key(it.name) not in may_go and is_lost(it)]

    @cached_property
    def _retyped_columns(self) -> set[str]:
        table, made = self.past.table, self.shadow.table
        pairs = ((it, find_field(made.fields, it.name)) for it in table.fields) if table and made else ()
        return {match_key(old.name) for old, new in pairs if new and describe_type(old) != describe_type(new)}

    @cached_property
    def _changed_columns(self) -> set[str]:
        drifted = (it.column for it in self.drift if it.of_rows and it.column)
        return self._retyped_columns | {match_key(path.partition(".")[0]) for path in drifted}

    @cached_property
    def _has_other_rules(self) -> bool:
        """True if the config now chooses other rows from the same files, or replaces a loaded upload."""
        settings, changed = self.past.settings, self._changed_columns
        redefined, traits = changed - self._retyped_columns, settings.traits
        columns_interact = (
            traits.keeps_history or traits.order_matters(settings) or isinstance(settings.identity, str)
        )
        names = {it.file.name for it in self.entries if it.verdict is None}
        return bool(
            ACCEPTED in self.past.head.memory.definition
            or any(it.of_rows and not it.column for it in self.drift)
            or any(match_key(name) in changed for _, name in ordering_roles(settings))
            or any(match_key(name) in redefined for _, name in matching_roles(settings))
            or (redefined and columns_interact)
            or (settings.resent == "replace" and any(it.entry.file.name in names for it in self._left_out))
        )

    @cached_property
    def _left_out(self) -> list[Receipt]:
        """The loaded deliveries with a file whose name and bytes are not loaded again, from any place."""

        def likeness(file: SourceFile) -> object:
            return file.name, file.size, file.checksum

        again = {likeness(file) for it in self.entries if it.verdict is None for file in it.files}
        return [it for it in self.past.receipts.loaded if not again.issuperset(map(likeness, it.entry.files))]


def _depends_on_circumstances(expression: str) -> bool:
    """True if the same row gets another value at another time, or from a copy of its file."""
    return any((it.column or "").lower() in BUILT_IN for it in references(expression)) or depends_on_time(
        expression
    )
