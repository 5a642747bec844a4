"""A set of rows as an SQL query, and the SQL that filters, converts and counts it.

Nothing here runs a query. Rows are compared by their text, which is one JSON string of their values.
"""

from collections.abc import Container, Iterable, Sequence

from loader.model.columns.names import find_field, match_key
from loader.model.frozen import frozen
from loader.model.sql import statements as sql
from loader.model.sql.comparing import as_text, fingerprint, has_value
from loader.model.sql.converting import member_of
from loader.model.sql.quoting import cast, table_name
from loader.model.sql.statements import INPUT, TARGET, column, columns, nested, select, select_all, subquery
from loader.model.values import Field, TableSpec
from loader.planning.modes.keys import Key
from loader.planning.modes.target import any_partition

_ROW, _IDENTITY, _COUNT, _NUMBER = (f"_loader_{name}" for name in ("row", "identity", "count", "number"))
_CELL = "_loader_cell"
MOST_EXAMPLES = 3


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
    def union(cls, every: Sequence["Rows"], fields: tuple[Field, ...] | None = None) -> "Rows":
        """Returns all these rows, converted to `fields` or else to the columns of the first set."""
        fields = fields or every[0].fields
        query = "\nUNION ALL ".join(it.as_columns(fields).query for it in every)
        return cls(query, fields) if every else cls.none(fields)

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

    def among(self, other: "Rows", names: Sequence[str]) -> "Rows":
        """Returns the rows that agree with some row of `other` in the columns `names`."""
        return self.where(f"{self.text(names)} IN (SELECT {other.text(names)} FROM {other.source})")

    def absent_from(self, other: "Rows", names: Sequence[str]) -> "Rows":
        """Returns the rows that agree with no row of `other` in the columns `names`."""
        return self.where(f"{self.text(names)} NOT IN (SELECT {other.text(names)} FROM {other.source})")

    def some_as_text(self, unshown: Container[str]) -> str:
        """Returns a query for a few of the rows, without the columns `unshown`."""
        texts = {
            it.name: as_text(column(INPUT, it.name), it)
            for it in self.fields
            if match_key(it.name) not in unshown
        }
        return f"{select({_NUMBER: '1'} | texts, self.source)}\nLIMIT {MOST_EXAMPLES}"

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
