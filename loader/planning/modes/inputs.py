"""Gives the SQL for the values of a staged row, with the config's expressions applied.

Under `columns: {total: {expr: $input.price * $input.qty}}`, the value of `total` is about this:

    CAST((_loader_input.`price` * _loader_input.`qty`) AS NUMERIC)

If `context.computed` is set, the expressions have been run already, and the values are simply read.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from loader.config.related_inputs import reads_only_parent, removes_children
from loader.config.settings.read import INDEX
from loader.model.columns import staged
from loader.model.columns.names import match_key
from loader.model.errors import Rejected
from loader.model.faults import Remedy
from loader.model.frozen import frozen
from loader.model.sql.converting import as_stored, convert
from loader.model.sql.quoting import cast, string_literal, table_name
from loader.model.sql.references import BUILT_IN, Reference, input_columns, substitute
from loader.model.sql.statements import (
    INPUT,
    TARGET,
    all_of,
    any_of,
    column,
    columns,
    select,
    select_all,
    subquery,
)
from loader.model.values import Field
from loader.planning.ledger import layout
from loader.planning.ledger.erasure import goes_by_file_value, is_erased
from loader.planning.modes.contract import Asking, BatchContext, StagedDelivery, is_of

ORIGIN = tuple(field.name for field in (*staged.ORIGIN_FIELDS, staged.LINE))
"""The staged columns that say which delivery, file and line a row came from."""
ALWAYS = "TRUE"
"""The `keep` of a column that every row leaves out."""


@frozen
class Value:
    """What a staged row gives for one column."""

    field: Field
    sql: str
    keep: str | None = None
    """The condition under which the row leaves the column out, so that the earlier value stands."""


class Inputs:
    """Gives the SQL for each column's value in a staged row, with the config's expressions applied."""

    def __init__(self, context: BatchContext, unchanged: frozenset[str] = frozenset()) -> None:
        """Takes the batch, and the columns that some row of a change feed left out as `unchanged`."""
        self.context = context
        aliases = {match_key(alias): c.name for c in context.settings.columns for alias in c.aliases}
        self._unchanged = {name: match_key(aliases.get(match_key(name), name)) for name in unchanged}
        self._inputs = {match_key(field.name): field for field in context.inputs}
        self._targets = {match_key(field.name): field for field in context.target.fields}
        self._missing = {match_key(name) for name in context.missing}
        self._missing_in: dict[str, list[StagedDelivery]] = defaultdict(list)
        for delivery in context.deliveries:
            for name in delivery.also_missing:
                self._missing_in[match_key(name)].append(delivery)
        self._excluded = context.settings.excluded_columns
        self._expressions = context.settings.computed_columns

    @cached_property
    def table(self) -> str:
        """A FROM item for the staged rows, with each column converted from its staged type to its own."""
        context = self.context
        source = f"{table_name(context.staging)} AS {INPUT}"
        if context.rows_to_take:
            source = subquery(select_all(source, [context.rows_to_take]))
        if context.computed:
            return source
        as_staged = tuple(map(staged.staged_field, context.inputs))
        as_staged = staged.with_stand_ins(as_staged) if context.has_stand_ins else as_staged
        values = {
            field.name: convert(column(INPUT, source.name), source, field)
            for source, field in zip(as_staged, context.inputs, strict=True)
        }
        if values == columns(INPUT, values):
            return source
        own = [*ORIGIN, *(field.name for field in staged.CHANGE_FIELDS if context.settings.is_change_feed)]
        return subquery(select(values | columns(INPUT, own), source))

    @property
    def where(self) -> list[str]:
        """The conditions under which a staged row is taken."""
        context, where = self.context, self.context.settings.where
        if context.computed:
            return [column(INPUT, layout.STAGED_PASSES.name)] if where else []
        conditions = [self.bind(where)] if where else []
        if where and self.is_childless and not reads_only_parent(where):
            conditions = [any_of([self.is_childless, *conditions])]
        if context.erasures:
            # The user's own condition goes first, as it may keep out a row whose key cannot be computed.
            conditions = [
                f"IF({all_of(conditions)}, NOT {is_erased(context.erasures, self._erasable_values)}, FALSE)"
            ]
        return conditions

    @property
    def removes(self) -> list[str]:
        """The conditions under which a row is not stored, but deletes the table's rows of its key.

        They are `delete_when` and `is_childless`. A change feed's own deletes are not among them.
        """
        settings = self.context.settings
        if self.context.computed:
            return (
                [column(INPUT, layout.STAGED_REMOVES.name)]
                if settings.delete_when or settings.identity
                else []
            )
        return list(
            filter(None, (settings.delete_when and self.bind(settings.delete_when), self.is_childless))
        )

    @cached_property
    def recorded_fields(self) -> Sequence[Field]:
        """The values that the ledger keeps of each row."""
        context = self.context
        return (
            context.inputs
            if context.computed
            else layout.recorded_fields(context.settings, context.target, context.inputs)
        )

    def recorded(self, name: str) -> Value:
        """Returns the value of one of `recorded_fields`."""
        if match_key(name) in self._targets or match_key(name) in self._inputs:
            if match_key(name) in self._excluded and match_key(name) not in self._expressions:
                return Value(self._inputs[match_key(name)], self.read(name))
            return self.value(name)
        # Any other name stands for the file's own value of a column that an expression has replaced.
        raw = self._inputs[match_key(name.removeprefix(layout.raw_name("")))]
        return Value(raw, self.read(raw.name))

    def kept_conditions(self) -> dict[str, str]:
        """Maps each recorded field that some row leaves out to the condition under which a row does."""
        found, keeps = {}, self.context.settings.missing_columns == "keep" and not self.context.computed
        for field in self.recorded_fields:
            lacking = self._missing_in.get(match_key(field.name)) if keeps else None
            if condition := self.recorded(field.name).keep or (lacking and is_of(lacking)):
                found[field.name] = condition
        return found

    def target_field(self, name: str) -> Field:
        if field := self._targets.get(match_key(name)):
            return field
        raise Rejected(
            "unknown_column",
            f"the config names the column {name!r}, which {self.context.target.ref} does not have",
            "Correct the name, or declare the column under `columns`",
        )

    def is_stored(self, name: str) -> bool:
        """True if the table has the column, and the loader writes to it."""
        field = self._targets.get(match_key(name))
        return field is not None and not field.is_generated and match_key(name) not in self._excluded

    def read(self, name: str) -> str:
        """Returns the SQL for `$input.name`, which is the file's column or else a computed one."""
        if field := self._inputs.get(match_key(layout.raw_name(name))) or self._inputs.get(match_key(name)):
            return column(INPUT, field.name)
        if field := BUILT_IN.get(name.lower()):
            is_staged = self.context.settings.is_change_feed or field not in staged.CHANGE_FIELDS
            return column(INPUT, field.name) if is_staged else cast("NULL", field)
        expression = self._expressions.get(match_key(name))
        if expression and all(match_key(read) in self._inputs for read in input_columns(expression) or ()):
            return self.value(name).sql
        known = ", ".join(field.name for field in self.context.inputs)
        raise Rejected(
            "unknown_column",
            f"an expression reads $input.{name}, but the file has no such column. Its columns are: {known}",
            "Correct the name, or declare the column under `columns`",
        )

    def bind(self, expression: str, carried: dict[str, str] | None = None) -> str:
        """Returns a user's expression with its `$input` and `$target` references replaced.

        To use the result in an outer query, pass `carried`. It is filled with the columns that the rows must
        bring along.
        """

        def replacement(reference: Reference) -> str:
            name = reference.column or ""
            if reference.side == "target":
                return column(TARGET, self.target_field(name).name)
            if carried is None:
                return self.read(name)
            sql = self.read(name)
            known = next((alias for alias, value in carried.items() if value == sql), None)
            alias = known or f"_loader_input_{len(carried) + 1}"
            carried[alias] = sql
            return column(INPUT, alias)

        return f"({substitute(expression, replacement)})"

    def value(self, name: str) -> Value:
        """Returns the value of a column of the table, or of one that is read but not stored."""
        wanted = match_key(name)
        field = self._targets.get(wanted) or self._inputs.get(wanted) or self.target_field(name)
        keeps = self.context.settings.missing_columns == "keep"
        if (computed := self.context.computed) and wanted in self._inputs:
            flag = layout.leaves_out(column(INPUT, layout.STAGED_KEPT.name), name)
            keep = (
                ALWAYS
                if wanted in computed.always_kept
                else flag
                if wanted in computed.sometimes_kept
                else None
            )
            return Value(field, column(INPUT, self._inputs[wanted].name), keep)
        if expression := self._expressions.get(wanted):
            sql = self.bind(expression)
            if field.mode == "REPEATED" or field.type not in ("JSON", "GEOGRAPHY"):
                sql = as_stored(cast(sql, field), field)
            return Value(field, sql, self._keep_computed(expression, sql))
        default = f"({field.default})" if field.default and keeps else "NULL"
        if wanted in self._inputs and wanted not in self._missing:
            source = self._inputs[wanted]
            sql = as_stored(column(INPUT, source.name), source)
            if wanted in self._missing_in and default != "NULL":
                sql = f"IF({is_of(self._missing_in[wanted])}, {cast(default, field)}, {sql})"
            return Value(source, sql, self._left_out_condition(wanted))
        return Value(field, cast(default, field), ALWAYS if keeps else None)

    def needed(self, name: str, setting: str) -> Value:
        """Returns the value of a column that `setting` depends on, and rejects a file that lacks it."""
        wanted = match_key(name)
        is_lacked = wanted in self._missing or wanted in self._missing_in or wanted not in self._inputs
        if is_lacked and wanted not in self._expressions:
            raise Rejected(
                "missing_column",
                f"the file lacks the column {name!r}",
                "Send it with that column",
                Remedy("Or", asks={f"columns.{name}.aliases": "a list with the file's name for it"}),
                detail=f", which `{setting}` needs",
            )
        return self.value(name)

    def is_computed(self, name: str) -> bool:
        return match_key(name) in self._expressions

    @cached_property
    def is_childless(self) -> str | None:
        """The condition that a row only stands for an empty list of `read.unnest`, or None if none can.

        An order with no lines is staged as one such row, so that the lines which it had before are deleted.
        """
        return f"{column(INPUT, INDEX)} IS NULL" if removes_children(self.context.settings) else None

    def _erasable_values(self, name: str) -> list[tuple[str, Field]]:
        """Returns the values by which a row may have been erased: the file's, and any that is computed.

        `name` may also be an alias of the column.
        """
        renamed = (
            c.name for c in self.context.settings.columns if match_key(name) in map(match_key, c.aliases)
        )
        key = match_key(next(renamed, name))
        found = [(column(INPUT, it.name), it) for it in [self._inputs.get(key)] if it]
        if key not in self._expressions:
            return found
        stored = self.value(key)
        found = found if goes_by_file_value(self.context.settings, stored.field) else []
        return [*found, (stored.sql, stored.field)]

    def _left_out_condition(self, wanted: str) -> str | None:
        """Returns the condition that a row leaves out this input, or None if no row does."""
        if wanted in self._missing:
            return ALWAYS if self.context.settings.missing_columns == "keep" else None
        spellings = sorted(name for name, meant in self._unchanged.items() if meant == wanted)
        left_out = column(INPUT, staged.UNCHANGED.name)
        tests = [f"IFNULL({string_literal(name)} IN UNNEST({left_out}), FALSE)" for name in spellings]
        return any_of(tests) if tests else None

    def _keep_computed(self, expression: str, sql: str) -> str | None:
        """Returns the condition under which a computed column keeps its earlier value.

        It does so if the row leaves out all that the expression reads, or leaves out some and the result is
        NULL.
        """
        reads = [
            self._left_out_condition(match_key(name)) for name in sorted(input_columns(expression) or ())
        ]
        absent = [test for test in reads if test]
        if not absent:
            return None
        if len(absent) < len(reads):
            return f"({any_of(absent)} AND {sql} IS NULL)"
        if set(absent) == {ALWAYS}:
            return ALWAYS
        return f"(({all_of(absent)}) OR ({any_of(absent)} AND {sql} IS NULL))"


def read_inputs(context: BatchContext) -> Asking[Inputs]:
    """Returns the batch's inputs, after asking which columns a feed has left out as unchanged."""
    if context.computed or not any(preset.omits_unchanged for preset in context.settings.presets):
        return Inputs(context)
    left_out = f"UNNEST({column(INPUT, staged.UNCHANGED.name)}) AS _name"
    rows = yield f"SELECT DISTINCT _name FROM {table_name(context.staging)} AS {INPUT} CROSS JOIN {left_out}"
    return Inputs(context, frozenset(row["_name"] for row in rows))
