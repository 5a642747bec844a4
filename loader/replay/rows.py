"""SQL that compares two sets of rows, and turns one into the other while writing only those that differ.

Nothing here runs a query. Rows are compared by their text, which is one JSON string of their values. A row
that is there twice counts twice.
"""

import json
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace

from loader.model.columns.names import find_field, match_key
from loader.model.frozen import frozen
from loader.model.sql import statements as sql
from loader.model.sql.comparing import as_text, fingerprint, has_value, is_groupable
from loader.model.sql.converting import member_of
from loader.model.sql.quoting import cast, table_name
from loader.model.sql.statements import INPUT, TARGET, column, columns, nested, select, select_all, subquery
from loader.model.values import Counts, Field, Row, TableSpec
from loader.planning.modes.keys import Key
from loader.planning.modes.target import any_partition
from loader.planning.schema.assignments import is_volatile
from loader.replay.requests import Examples, ShownRow

_ROW, _IDENTITY, _COUNT, _NUMBER, _MATCH = (
    f"_loader_{name}" for name in ("row", "identity", "count", "number", "match")
)
_CELL = "_loader_cell"
_EXAMPLES = 3


@frozen
class Rows:
    """A query, and its columns."""

    query: str
    fields: tuple[Field, ...]

    @classmethod
    def of(cls, table: TableSpec, fields: tuple[Field, ...] | None = None) -> "Rows":
        """Returns the table's rows, in its own columns or converted to `fields`."""
        fields = fields or table.fields
        values = {field.name: member_of(TARGET, table.fields, field) for field in fields}
        return cls(select(values, f"{table_name(table.ref)} AS {TARGET}", any_partition(table)), fields)

    @classmethod
    def none(cls, fields: tuple[Field, ...]) -> "Rows":
        """Returns no rows, in these columns."""
        values = {it.name: cast("NULL", it) for it in fields}
        return cls(select(values, "UNNEST([1])", ["FALSE"]), fields)

    @classmethod
    def union(cls, every: Sequence["Rows"]) -> "Rows":
        """Returns all these rows, converted to the columns of the first set."""
        fields = every[0].fields
        return cls("\nUNION ALL ".join(it.as_columns(fields).query for it in every), fields)

    @property
    def source(self) -> str:
        """The query as an item for a FROM clause, under the alias `INPUT`."""
        return subquery(self.query)

    def where(self, condition: str) -> "Rows":
        """Filters the rows by a condition in which a row has the alias `INPUT`."""
        return Rows(select_all(self.source, [condition]), self.fields)

    def as_step(self, name: str) -> "Rows":
        """Returns the same rows as read from a WITH step of this name, which the caller must define.

        A statement that spelled out a wide table's query twice could pass BigQuery's limit of 1 MB.
        """
        return Rows(f"SELECT * FROM {name}", self.fields)

    def as_columns(self, fields: tuple[Field, ...]) -> "Rows":
        """Returns the rows converted to these columns, matched by name. One that they lack is NULL."""
        return Rows(
            select({it.name: member_of(INPUT, self.fields, it) for it in fields}, self.source), fields
        )

    def in_place_of_all(self, table: TableSpec) -> str:
        """Returns a statement after which the table has exactly these rows."""
        inserting = sql.when(
            "NOT MATCHED",
            [],
            sql.insert(columns(INPUT, (it.name for it in table.fields if not it.is_generated))),
        )
        deleting = sql.when("NOT MATCHED BY SOURCE", any_partition(table), "DELETE")
        return sql.merge(table.ref, self.query, ["FALSE"], [inserting, deleting])

    def count(self) -> str:
        return f"(SELECT COUNT(*) FROM {self.source})"

    def count_repeated(self, key: Key) -> str:
        """Returns the SQL that counts the key's values which more than one row has."""
        keys = nested(select(key.computed(INPUT), self.source))
        repeated = f"SELECT 1 AS one FROM {keys} GROUP BY {', '.join(key.names)} HAVING COUNT(*) > 1"
        return f"(SELECT COUNT(*) FROM {nested(repeated)})"

    def absent_from(self, other: "Rows", key: Key) -> "Rows":
        """Returns the rows whose key no row of `other` has."""
        names = key.column_names
        return self.where(f"{self.text(names)} NOT IN (SELECT {other.text(names)} FROM {other.source})")

    def some_as_text(self, unshown: Container[str]) -> str:
        """Returns a query for a few of the rows, without the columns `unshown`."""
        texts = {
            it.name: as_text(column(INPUT, it.name), it)
            for it in self.fields
            if match_key(it.name) not in unshown
        }
        return f"{select({_NUMBER: '1'} | texts, self.source)}\nLIMIT {_EXAMPLES}"

    def cells(self, names: Iterable[str]) -> str:
        """Returns a query with one row for each value other than NULL in these columns.

        The value is given as text after its column's position, as in `2:Berlin`, so that the results for two
        sets of rows can be intersected to find a value that they share in one column.
        """
        texts = (
            f"CONCAT('{at}:', {as_text(column(INPUT, it.name), it)})"
            for at, it in enumerate(self.named(names).values())
        )
        source = f"{self.source}, UNNEST([{', '.join(texts)}]) AS {_CELL}"
        return select({_ROW: _CELL}, source, [f"{_CELL} IS NOT NULL"])

    def count_absent_from(self, others: Sequence["Rows"], names: Sequence[str]) -> str:
        """Returns the SQL that counts the rows which none of `others` has, comparing the columns `names`.

        If a row is here three times, and at most twice in any one of `others`, it counts once.
        """
        sides = (
            select({_ROW: it.text(names), _NUMBER: str(number)}, it.source)
            for number, it in enumerate((self, *others))
        )
        own, *theirs = (f"COUNTIF({_NUMBER} = {number})" for number in range(len(others) + 1))
        absent = {_COUNT: f"{own} - LEAST({own}, GREATEST(0, {', '.join(theirs)}))"}
        by_row = select(absent, nested("\nUNION ALL ".join(sides))) + f"\nGROUP BY {_ROW}"
        return f"(SELECT IFNULL(SUM({_COUNT}), 0) FROM {nested(by_row)})"

    def text(self, names: Iterable[str], alias: str = INPUT) -> str:
        """Returns the SQL for a row's text in these columns. Names that it lacks are ignored."""
        found = filter(None, (find_field(self.fields, name) for name in names))
        return fingerprint([(column(alias, field.name), field) for field in found])

    def with_values_of(self, other: "Rows", names: Sequence[str], identity: Sequence[str]) -> "Rows":
        """Takes the columns `names` from the row of `other` that has the same identity, if there is one."""
        names = [name for name in names if find_field(other.fields, name)]
        if not (names and identity):
            return self
        theirs = {name: member_of(INPUT, other.fields, field) for name, field in self.named(names).items()}
        known = select(theirs | {_IDENTITY: other.text(identity)}, other.source, ["TRUE"])
        known += f"\nQUALIFY ROW_NUMBER() OVER (PARTITION BY {other.text(identity)}) = 1"
        values = columns(INPUT, (field.name for field in self.fields))
        for name, field in self.named(names).items():
            # A row from before the column was added takes the new value, unless that is only a default.
            is_known = (
                f"_known.{_IDENTITY} IS NOT NULL"
                if field.default
                else has_value(column("_known", name), field)
            )
            values[name] = f"IF({is_known}, {column('_known', name)}, {values[name]})"
        same = f"_known.{_IDENTITY} = {self.text(identity)}"
        joined = f"{self.source}\nLEFT JOIN {nested(known)} AS _known ON {same}"
        return Rows(select(values, joined), self.fields)

    def named(self, names: Iterable[str]) -> dict[str, Field]:
        """Returns those of these columns that the rows have, by their names as the rows spell them."""
        return {field.name: field for name in names if (field := find_field(self.fields, name))}


@frozen
class RowChange:
    """The table is to lose the rows `old`, and to gain the rows `new`."""

    old: Rows
    new: Rows
    ignored: frozenset[str] = frozenset()
    """The `match_key`s of the columns in which two rows may differ and still count as the same."""
    identity: tuple[str, ...] = ()
    """Two rows that agree in these columns are shown as one changed row."""
    filled_by_others: tuple[str, ...] = ()
    """The ignored columns that no file fills. Of equal rows, those with a value here are removed last."""

    @property
    def compared(self) -> list[str]:
        """The names of the columns that both sides have, apart from the ignored ones."""
        shared = (field.name for field in self.new.fields if find_field(self.old.fields, field.name))
        return [name for name in shared if match_key(name) not in self.ignored]

    @property
    def _has_identity(self) -> bool:
        return bool(self.identity) and set(map(str.lower, self.identity)) <= set(
            map(str.lower, self.compared)
        )

    def counting(self) -> str:
        """Returns a query for one row, with the counts `added`, `changed` and `removed`, and examples."""
        sums = {
            "gone": f"SUM(GREATEST({_COUNT}, 0))",
            "came": f"SUM(GREATEST(-{_COUNT}, 0))",
            "old_row": f"MIN(IF({_COUNT} > 0, {_ROW}, NULL))",
            "new_row": f"MIN(IF({_COUNT} < 0, {_ROW}, NULL))",
        }
        by_identity = select(sums, nested(self._surplus()), [f"{_COUNT} != 0"])
        by_identity += f"\nGROUP BY {_IDENTITY if self._has_identity else _ROW}"
        both = "LEAST(gone, came)"
        kinds = {
            "added": (f"came - {both}", "new_row"),
            "changed": (both, "CONCAT('[', old_row, ',', new_row, ']')"),
            "removed": (f"gone - {both}", "old_row"),
        }
        values = {}
        for kind, (count, text) in kinds.items():
            example = f"IF({count} > 0, {text}, NULL)"
            values[kind] = f"IFNULL(SUM({count}), 0)"
            values[f"{kind}_rows"] = f"ARRAY_AGG({example} IGNORE NULLS ORDER BY {text} LIMIT {_EXAMPLES})"
        return select(values, nested(by_identity))

    def summary(self, answers: Row, unshown: Container[str]) -> tuple[Counts, Examples]:
        """Turns `answers`, the row that `counting` gave, into counts and examples.

        The examples leave out the columns `unshown`, whose values are private.
        """
        names = self.compared

        def shown(texts: Mapping[str, str | None]) -> ShownRow:
            return {it: texts.get(f"c{at}") for at, it in enumerate(names) if match_key(it) not in unshown}

        added, changed, removed = (
            map(json.loads, (names and answers[f"{kind}_rows"]) or ())
            for kind in ("added", "changed", "removed")
        )
        return Counts(answers["added"], answers["changed"], answers["removed"]), Examples(
            tuple(map(shown, added)),
            tuple((shown(before), shown(after)) for before, after in changed),
            tuple(map(shown, removed)),
            self.identity,
        )

    @property
    def reversed(self) -> "RowChange":
        return replace(self, old=self.new, new=self.old)

    def count_differing(self) -> str:
        """Returns the SQL that counts the distinct rows which `old` and `new` do not have equally often."""
        return f"(SELECT COUNTIF({_COUNT} != 0) FROM {nested(self._surplus())})"

    def applied_to(self, table: Rows) -> Rows:
        """Returns the rows that the table would have after `merge_into`."""
        values = columns(INPUT, (field.name for field in table.fields))
        every = nested(self._numbered(table, None))
        staying = select(values, f"{every} AS {INPUT}", [f"{_NUMBER} > IFNULL({_COUNT}, 0)"])
        coming = select(values, subquery(self._numbered(self.new, "<")), [f"{_NUMBER} <= -{_COUNT}"])
        return Rows(
            sql.with_steps({"_surplus": self._surplus()}, f"{staying}\nUNION ALL {coming}"), table.fields
        )

    def going_from(self, table: Rows) -> Rows:
        """Returns the table's rows that `merge_into` removes or overwrites."""
        numbered = nested(self._numbered(table, ">", f"{nested(self._surplus())} AS _surplus"))
        values = columns(INPUT, (field.name for field in table.fields))
        return Rows(select(values, f"{numbered} AS {INPUT}", [f"{_NUMBER} <= {_COUNT}"]), table.fields)

    def merge_into(self, table: TableSpec) -> str:
        """Returns a MERGE that makes the change.

        No statement can delete only some of several equal rows. So it deletes them all, and puts the rest
        back.
        """
        live, names = Rows.of(table), [field.name for field in table.fields if not field.is_generated]
        values = columns(INPUT, names)

        def taken(step: str, match: str, condition: str) -> str:
            return select(values | {_MATCH: match}, f"{step} AS {INPUT}", [condition])

        new = self.new.as_step("_new")
        steps = {
            "_new": self.new.query,
            "_surplus": replace(self, new=new)._surplus(),
            "_going": self._numbered(live, ">"),
            "_coming": self._numbered(new, "<"),
        }
        nothing = "CAST(NULL AS STRING)"
        # The source has one row that matches, and so deletes, all copies of a row that goes. The other two
        # parts match nothing, and are inserted: the copies that are to stay, and the new rows.
        parts = (
            taken("_going", _ROW, f"{_NUMBER} = 1"),
            taken("_going", nothing, f"{_NUMBER} > {_COUNT}"),
            taken("_coming", nothing, f"{_NUMBER} <= -{_COUNT}"),
        )
        return sql.merge(
            table.ref,
            sql.with_steps(steps, "\nUNION ALL ".join(parts)),
            [f"{live.text(self.compared, TARGET)} = {INPUT}.{_MATCH}", *any_partition(table)],
            [
                sql.when("MATCHED", [], "DELETE"),
                sql.when("NOT MATCHED", [f"{INPUT}.{_MATCH} IS NULL"], sql.insert(values)),
            ],
        )

    def _numbered(self, rows: Rows, sign: str | None, surplus: str = "_surplus") -> str:
        """Returns a query that adds to each row its surplus, and its number among the rows equal to it.

        Rows with lower numbers are removed first. `sign` is ">" for only the rows that are to lose copies,
        "<" for those that are to gain some, and None for all. `surplus` is the FROM item with the result of
        `_surplus`.
        """
        ignored = [it.name for it in rows.fields if match_key(it.name) in self.ignored]
        order = [f"IF({self._is_filled(rows)}, 1, 0)"] if self.filled_by_others else []
        order += [rows.text(ignored)] if ignored else []
        number = {_NUMBER: f"ROW_NUMBER() OVER ({sql.window([f'_surplus.{_ROW}'], order)})"}
        values = columns("_surplus", (_ROW, _COUNT)) | number
        joined = f"{rows.source} LEFT JOIN {surplus} ON _surplus.{_ROW} = {rows.text(self.compared)}"
        return select_all(joined, [f"_surplus.{_COUNT} {sign} 0"] if sign else [], plus=values)

    def _is_filled(self, rows: Rows) -> str:
        """Returns the condition that others have put a value in one of the columns `filled_by_others`."""
        return sql.any_of(
            f"({column(INPUT, it.name)} IS DISTINCT FROM ({it.default}))"
            if it.default and is_groupable(it) and not is_volatile(it.default)
            else f"IFNULL({has_value(column(INPUT, it.name), it)}, FALSE)"
            for it in rows.named(self.filled_by_others).values()
        )

    def _surplus(self) -> str:
        """Returns a query for each distinct row, with its count in `old` minus its count in `new`."""

        def side(rows: Rows, count: str) -> str:
            identity = rows.text(self.identity if self._has_identity else ())
            texts = {_ROW: rows.text(self.compared), _IDENTITY: identity}
            return select(texts | {_COUNT: count}, rows.source)

        both = nested(f"{side(self.old, '1')}\nUNION ALL {side(self.new, '-1')}")
        return (
            f"SELECT {_ROW}, {_IDENTITY}, SUM({_COUNT}) AS {_COUNT} FROM {both}\nGROUP BY {_ROW}, {_IDENTITY}"
        )
