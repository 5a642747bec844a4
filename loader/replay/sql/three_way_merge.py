"""The three-way merge, as in `git revert`: applies to the table the difference between two replays.

`old` is what the loader has made of the table, and `new` is what it should have made. Wherever the table
differs from `old`, somebody else has changed it, and that change stays. Where `new` differs there too,
the two conflict, and only --force lets `new` win.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from loader.model.columns.fields import by_key
from loader.model.columns.names import match_key
from loader.model.frozen import frozen
from loader.model.sql import statements as sql
from loader.model.sql.comparing import differs, has_value
from loader.model.sql.statements import INPUT, TARGET, column, columns, nested, select, select_all, subquery
from loader.model.values import Field, TableSpec
from loader.planning.ledger.layout import plain
from loader.planning.modes.keys import Key
from loader.planning.modes.target import any_partition
from loader.replay.sql.row_changes import RowChange
from loader.replay.sql.row_sets import Rows
from loader.replay.unrepeatable import Unrepeatable
from loader.replay.workspace.scratch import Scratch

_OLD, _NEW, _LIVE = "_o", "_n", "_t"
_HAS, _STAYS, _CONFLICTS = "_loader_has", "_loader_stays", "_loader_conflicts"
_CHANGED_MEANWHILE = "Somebody has just changed a row that this would change too. Run it again to see which"


@frozen
class Sides:
    """The three sets of rows that a merge compares. All three have the same columns."""

    old: Rows
    new: Rows
    live: Rows
    identity: tuple[str, ...]
    """The columns that identify a row, if the mode has any."""
    unrepeatable: Unrepeatable
    """The columns that a replay cannot reproduce, such as a UUID, and that are therefore not compared."""
    filled_by_others: tuple[str, ...]
    """The columns that no delivery fills."""

    def keeping(self, names: Iterable[str]) -> "Sides":
        """Returns the same sides for a merge in which each row keeps its present value in these columns."""
        return replace(self, unrepeatable=self.unrepeatable.with_lasting(names))

    def merged(self, scratch: Scratch, *, force: bool) -> "Merge":
        """Returns the merge: by cell if no side repeats an identity, and by whole rows otherwise.

        `force` is the command's --force. `scratch` runs the queries, and stores their results.
        """
        fields = by_key(self.live.fields)
        if self.identity and all(match_key(it) in fields for it in self.identity):
            key = Key.of([plain(fields[match_key(it)]) for it in self.identity])
            repeats = {
                f"side_{at}": it.count_repeated(key) for at, it in enumerate((self.old, self.new, self.live))
            }
            if not any(scratch.queries.row(select(repeats)).values()):
                return ByCell(self, key, scratch, force)
        return ByRow(self, force)


@frozen
class ByRow:
    """Merges whole rows, as they have no identity. A changed row looks like one removed and one added."""

    sides: Sides
    force: bool

    @property
    def change(self) -> RowChange:
        """The rows that go and come, for counting and showing."""
        return RowChange(self.sides.old, self.sides.new, self.sides.unrepeatable.columns)

    @property
    def conflicts(self) -> Rows:
        """The rows that should go, and that the table no longer has as they were loaded."""
        going = self.change.going
        named = going.as_step("_due")
        absent = replace(self.change, old=named, new=self.sides.live).going
        return Rows(sql.with_steps({"_due": going.query}, absent.query), absent.fields)

    @property
    def result(self) -> Rows:
        """The rows that the table is to have."""
        return self._applied.applied_to(self.sides.live)

    @property
    def preview(self) -> Rows:
        return self.result

    def write(self, table: TableSpec) -> str:
        """Returns the MERGE statement that makes the change in `table`."""
        return self._applied.merge_into(table)

    @property
    def _applied(self) -> RowChange:
        """The change to write. If forced, a row also goes if it differs only in columns that others fill."""
        sides = self.sides
        if not (self.force and sides.filled_by_others):
            return self.change
        ignored = sides.unrepeatable.columns.union(map(match_key, sides.filled_by_others))
        return RowChange(
            self.change.going, self.change.coming, ignored, filled_by_others=sides.filled_by_others
        )


@frozen
class ByCell:
    """Merges rows that have an identity, cell by cell. A row that somebody has deleted stays deleted."""

    sides: Sides
    key: Key
    scratch: Scratch
    force: bool

    @property
    def change(self) -> RowChange:
        """The affected rows as they are and as they would be, for counting and showing."""
        coming = self._shown.where(column(INPUT, _STAYS)).as_columns(self._fields)
        return RowChange(self._live_among(self._shown), coming, identity=self.sides.identity)

    @property
    def conflicts(self) -> Rows:
        """The table's rows in which the merge would overwrite or delete somebody else's change."""
        return self._live_among(self._shown.where(column(INPUT, _CONFLICTS)))

    @property
    def preview(self) -> Rows:
        """The rows that the table would have if nobody changed it any further, with conflicts forced."""
        return self._applied(self._identified(self._shown))

    @property
    def result(self) -> Rows:
        """The rows that the table is to have, worked out from the table as it is when the query runs.

        Unless the merge is forced, the query fails if it meets a conflict.
        """
        return self._applied(self._guarded)

    def write(self, table: TableSpec) -> str:
        """Returns a MERGE that resolves the rows again, as the table may have changed since the proposal."""
        values = columns(INPUT, (it.name for it in self._fields if not it.is_generated))
        updated = {name: it for name, it in values.items() if name not in self.key.column_names}
        stays = column(INPUT, _STAYS)
        clauses = [sql.when("MATCHED", [f"NOT {stays}"], "DELETE")]
        clauses += [sql.when("MATCHED", [], sql.update(updated))] if updated else []
        clauses.append(sql.when("NOT MATCHED", [stays], sql.insert(values)))
        held = self.key.terms(self.key.computed(TARGET))
        on = (f"{term} = {column(INPUT, name)}" for term, name in zip(held, self._terms, strict=True))
        return sql.merge(table.ref, self._guarded, [*on, *any_partition(table)], clauses)

    @property
    def _fields(self) -> tuple[Field, ...]:
        return self.sides.live.fields

    @cached_property
    def _terms(self) -> dict[str, str]:
        """Maps helper columns to the SQL of the values by which rows of one identity are joined."""
        terms = self.key.terms(self.key.computed(INPUT))
        return {f"_loader_term_{number}": term for number, term in enumerate(terms)}

    @cached_property
    def _shown(self) -> Rows:
        """The resolved rows as they are now. They are stored, as several questions are asked of them."""
        fields = (*self._fields, Field(_STAYS, "BOOL"), Field(_CONFLICTS, "BOOL"))
        return Rows.of(self.scratch.keep_current("merged", Rows(self._resolved, fields).as_columns(fields)))

    @property
    def _guarded(self) -> str:
        """The query `_resolved`, made to fail on a conflict unless the merge is forced."""
        guard = [] if self.force else [f"IF({_CONFLICTS}, ERROR('{_CHANGED_MEANWHILE}'), TRUE)"]
        return select({}, nested(self._resolved), guard, star="*")

    @cached_property
    def _resolved(self) -> str:
        """One row for each identity that the table must change, with the values that it is to have.

        `_STAYS` is false if the row is to be deleted. `_CONFLICTS` is true if somebody else's change would be
        lost.
        """
        sides = self.sides
        has_old, has_new, has_live = (f"{it}.{_HAS} IS NOT NULL" for it in (_OLD, _NEW, _LIVE))
        compared = [it for it in self._fields if match_key(it.name) not in sides.unrepeatable.columns]
        compared = [it for it in compared if it.name not in self.key.column_names]

        def differ(one: str, other: str, fields: Iterable[Field]) -> str:
            return sql.any_of(differs(column(one, it.name), column(other, it.name), it) for it in fields)

        # In a lasting column, such as a generated id, a row keeps its value even if the row changes.
        lasting = sides.unrepeatable.lasting
        fillable = [it for it in self._fields if match_key(it.name) in lasting and not it.default]

        def gains_value(it: Field) -> str:
            """A row from before such a column was added has no value to keep."""
            old, new, live = (has_value(column(side, it.name), it) for side in (_OLD, _NEW, _LIVE))
            return f"(NOT ({old}) AND NOT ({live}) AND {new})"

        def value(it: Field) -> str:
            takes_new = f"NOT {has_live}"
            if it in compared:
                takes_new += f" OR NOT {has_old} OR {differ(_OLD, _NEW, [it])}"
            elif match_key(it.name) not in lasting:
                takes_new = has_new
            elif it in fillable:
                takes_new += f" OR {gains_value(it)}"
            return f"IF({has_new} AND ({takes_new}), {column(_NEW, it.name)}, {column(_LIVE, it.name)})"

        both_changed = (
            sql.all_of(
                differ(one, other, [it]) for one, other in ((_OLD, _NEW), (_LIVE, _OLD), (_LIVE, _NEW))
            )
            for it in compared
        )
        conflicts = (
            f"CASE WHEN NOT {has_live} THEN FALSE WHEN NOT {has_new} THEN {differ(_LIVE, _OLD, compared)} "
            f"WHEN NOT {has_old} THEN {differ(_LIVE, _NEW, compared)} ELSE {sql.any_of(both_changed)} END"
        )
        terms = {name: f"IFNULL({column(_OLD, name)}, {column(_NEW, name)})" for name in self._terms}
        old, new, live = (nested(self._identified(it)) for it in (sides.old, sides.new, sides.live))
        joined = (
            f"{old} AS {_OLD}\nFULL JOIN {new} AS {_NEW} ON {self._same(_OLD, _NEW)}\n"
            f"LEFT JOIN {live} AS {_LIVE} "
            f"ON {sql.all_of(f'{column(_LIVE, name)} = {term}' for name, term in terms.items())}"
        )
        changes = sql.any_of([f"NOT {has_new}", differ(_OLD, _NEW, compared), *map(gains_value, fillable)])
        is_due = f"(NOT {has_old} OR ({has_live} AND {changes}))"
        values = {it.name: value(it) for it in self._fields}
        return select(values | terms | {_STAYS: f"({has_new})", _CONFLICTS: conflicts}, joined, [is_due])

    def _applied(self, resolved: str) -> Rows:
        """Returns the table's rows, with those of the query `resolved` in place of their counterparts."""
        values = columns(INPUT, (it.name for it in self._fields))
        live = subquery(self._identified(self.sides.live))
        joined = f"{live}\nLEFT JOIN _resolved ON {self._same(INPUT, '_resolved')}"
        untouched = select(values, joined, [f"_resolved.{_STAYS} IS NULL"])
        written = select(values, f"_resolved AS {INPUT}", [column(INPUT, _STAYS)])
        query = sql.with_steps({"_resolved": resolved}, f"{untouched}\nUNION ALL {written}")
        return Rows(query, self._fields)

    def _identified(self, rows: Rows) -> str:
        return select_all(rows.source, plus=self._terms | {_HAS: "TRUE"})

    def _same(self, one: str, other: str) -> str:
        return sql.all_of(f"{column(one, name)} = {column(other, name)}" for name in self._terms)

    def _live_among(self, rows: Rows) -> Rows:
        keys = nested(select(self._terms, rows.source))
        same = sql.all_of(f"{term} = {column('_keys', name)}" for name, term in self._terms.items())
        joined = f"{self.sides.live.source}\nJOIN {keys} AS _keys ON {same}"
        return Rows(select_all(joined), self._fields)


Merge = ByRow | ByCell
