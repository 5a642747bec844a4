"""Works out the part of the table that each snapshot of a batch replaces.

With `scope: [region]`, the file eu/stock.csv stands for all rows whose region is "eu", and for no others.
Without `scope` there is one scope, the whole table. The values go into the SQL as constants, so that BigQuery
can skip the other partitions. Each snapshot leaves a "mark" in the ledger, with its scope and its date.
"""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

from loader.model.columns import staged
from loader.model.columns.names import match_key
from loader.model.errors import Rejected
from loader.model.frozen import frozen
from loader.model.sql.quoting import cast, literal, string_literal, type_name
from loader.model.sql.statements import INPUT, TARGET, all_of, any_of, column, constant_rows, nested
from loader.model.values import Field
from loader.planning.ledger.width import characters_for
from loader.planning.modes.contract import Asking, BatchContext, StagedDelivery
from loader.planning.modes.incoming import DELIVERY
from loader.planning.modes.inputs import Inputs
from loader.planning.modes.keys import Key
from loader.planning.modes.lookups import ask, listing, per_delivery
from loader.planning.modes.target import any_partition

SCOPE = "_scope"
"""The alias of the row that `Scopes.join` adds."""
FIRST = column(SCOPE, DELIVERY)
"""The column of that row which holds the number of the scope's first delivery."""

_COMPACT_DATE = re.compile(r"^(\d{4})(\d\d)(\d\d)$")
_MOST_MARK_BYTES = 500_000
_HEADER_BYTES = 250
"""What the ledger's statement needs for each snapshot, beyond its mark."""

Scope = tuple[str | None, ...]
"""A constant for each column of `scope`, or None for NULL."""
Constants = Callable[[StagedDelivery], Mapping[str, str]]
"""Gives further constants about a delivery, by the names of their columns, such as its time in scd2."""


def no_constants(delivery: StagedDelivery) -> Mapping[str, str]:
    return {}


@frozen
class Scopes:
    """A batch of snapshots, with the values of the `scope` columns that each one stands for."""

    context: BatchContext
    fields: tuple[Field, ...]
    by_delivery: Mapping[int, Scope]

    @property
    def deliveries(self) -> tuple[StagedDelivery, ...]:
        return self.context.deliveries

    @cached_property
    def key(self) -> Key:
        return Key.of(self.fields)

    @cached_property
    def series(self) -> dict[Scope, list[StagedDelivery]]:
        """Maps each scope to its deliveries, in order."""
        found = defaultdict(list)
        for delivery in self.deliveries:
            found[self.by_delivery[delivery.number]].append(delivery)
        return dict(found)

    @property
    def has_several(self) -> bool:
        """True if some scope has several deliveries."""
        return len(self.series) < len(self.deliveries)

    @property
    def firsts(self) -> list[StagedDelivery]:
        """The first delivery of each scope."""
        return [series[0] for series in self.series.values()]

    @property
    def lasts(self) -> list[StagedDelivery]:
        """The last delivery of each scope."""
        return [series[-1] for series in self.series.values()]

    def series_of(self, delivery: StagedDelivery) -> list[StagedDelivery]:
        return self.series[self.by_delivery[delivery.number]]

    def only(self, deliveries: Iterable[StagedDelivery]) -> "Scopes":
        return replace(self, context=self.context.only(deliveries))

    def leading(self, may_follow: Callable[[StagedDelivery, StagedDelivery], bool]) -> "Scopes":
        """Returns the deliveries up to the first that may not follow the one before it in its scope."""
        last: dict[Scope, StagedDelivery] = {}
        for count, delivery in enumerate(self.deliveries):
            scope = self.by_delivery[delivery.number]
            if scope in last and not may_follow(last[scope], delivery):
                return self.only(self.deliveries[:count])
            last[scope] = delivery
        return self

    @property
    def conditions(self) -> list[str]:
        """The conditions that pick these scopes' rows of the target, such as `region IN ('eu', 'us')`."""
        values = [column(TARGET, field.name) for field in self.fields]
        each = [_is_among(value, [scope[at] for scope in self.series]) for at, value in enumerate(values)]
        if len(values) < 2 or len(self.series) == 1:
            return each
        endings = defaultdict(list)
        for *start, ending in self.series:
            endings[tuple(start)].append(ending)
        together = (
            all_of(map(_is_among, values, [*([it] for it in start), ends])) for start, ends in endings.items()
        )
        return [*each, any_of(together)]

    @property
    def partitions(self) -> list[str]:
        """The same as `conditions`, plus a partition filter if the target demands one."""
        partitioning = self.context.target.partitioning
        is_pruned = partitioning and partitioning.column in self.key.column_names
        return self.conditions + ([] if is_pruned else any_partition(self.context.target))

    def join(self, parts: dict[str, str], more: Constants = no_constants) -> str:
        """Returns a JOIN clause that pairs each row with a row of constants about its scope.

        `parts` is the SQL for the row's own values of the scope's columns. The joined row is called `SCOPE`.
        It has `FIRST`, and the constants that `more` gives for the scope's first delivery.
        """
        rows = constant_rows(
            [{DELIVERY: str(it.number), **self._key_constants(it), **more(it)} for it in self.firsts]
        )
        if not self.fields:
            return f"\nCROSS JOIN {nested(rows)} AS {SCOPE}"
        return f"\nJOIN {nested(rows)} AS {SCOPE} ON {all_of(self.key.equal(parts, self.key.carried(SCOPE)))}"

    def marks(self, more: Constants = no_constants) -> str:
        """Returns a query for the mark of each delivery, in the columns that marks are read in."""
        return constant_rows([self.mark_of(it, more) for it in self.deliveries])

    def mark_of(self, delivery: StagedDelivery, more: Constants) -> dict[str, str]:
        """Returns a delivery's mark as constants: its scope, what `more` gives, its dates and its name."""
        return {
            **self._key_constants(delivery),
            **more(delivery),
            staged.AS_OF.name: literal(delivery.as_of, staged.AS_OF),
            staged.CREATED.name: literal(delivery.created, staged.CREATED),
            staged.NAME.name: string_literal(delivery.name),
        }

    def _key_constants(self, delivery: StagedDelivery) -> dict[str, str]:
        values = zip(self.key.parts, self.by_delivery[delivery.number], strict=True)
        return {part.name: part.made_from(value or cast("NULL", part.source)) for part, value in values}


def read_scopes(inputs: Inputs) -> Asking[Scopes]:
    """Finds each delivery's scope, as the reader typed it or, if it has no rows, from its path.

    If the table has `scope`, it yields one query for the caller to run. The result may lack the last
    deliveries: it has only as many as one statement of at most 1 MB can write marks for. That statement runs
    after the write, when it is too late to split the batch.
    """
    context = inputs.context
    fields = {f"scope_{at}": inputs.target_field(name) for at, name in enumerate(context.settings.scope)}
    texts = {
        it.number: {name: _text_in_path(it, f) for name, f in fields.items()} for it in context.deliveries
    }
    empty = [it.number for it in context.deliveries if not it.rows]
    questions = {}
    if fields and len(empty) < len(texts):
        values = {name: f"ANY_VALUE({inputs.value(field.name).sql})" for name, field in fields.items()}
        questions["staged"] = per_delivery(column(INPUT, DELIVERY), values, inputs.table)
    if fields and empty:
        typed = (
            {name: _cast_from_text(texts[it][name], field) for name, field in fields.items()} for it in empty
        )
        spelled = [{DELIVERY: str(it)} | values for it, values in zip(empty, typed, strict=True)]
        questions["spelled"] = listing(constant_rows(spelled))
    answers = yield from ask({}, questions)

    found = {row[DELIVERY]: row for rows in answers.values() for row in rows}

    def constant(delivery: StagedDelivery, name: str, field: Field) -> str | None:
        value, text = found[delivery.number][name], texts[delivery.number][name]
        if value is None and text is not None and not delivery.rows:
            raise Rejected(
                "bad_scope",
                f"it has no rows, and {text!r} in its path is not a plain {field.type}, so the rows that it "
                "would remove are not known",
                f"Write {field.name!r} in the path as GoogleSQL would",
            )
        if isinstance(value, float) and value == 0:
            value = 0.0  # -0.0 is the same scope, but would be another constant.
        return None if value is None else literal(value, field)

    named = {it.number: tuple(constant(it, *pair) for pair in fields.items()) for it in context.deliveries}
    scopes = Scopes(context, tuple(fields.values()), named)
    sizes = list(
        accumulate(len(scopes.only([it]).marks().encode()) + _HEADER_BYTES for it in context.deliveries)
    )
    # The ledger's statement also names every column, so a wide table leaves less room.
    for_columns = sum(map(characters_for, inputs.recorded_fields)) // 2 if context.recording else 0
    return scopes.only(context.deliveries[: max(1, bisect(sizes, _MOST_MARK_BYTES - for_columns))])


def _text_in_path(delivery: StagedDelivery, field: Field) -> str | None:
    """Returns the value of a `scope` column as the delivery's path spells it."""
    texts = {match_key(name): text for name, text in delivery.path_values.items()}
    if match_key(field.name) not in texts:
        raise Rejected(
            "bad_scope",
            f"its files do not all have one value of {field.name!r} in their paths, which `scope` needs",
            "Put a marker in each folder of one value",
        )
    return texts[match_key(field.name)]


def _cast_from_text(text: str | None, field: Field) -> str:
    spelled = _COMPACT_DATE.sub(r"\1-\2-\3", text) if text and field.type == "DATE" else text
    quoted = "NULL" if spelled is None else string_literal(spelled)
    return f"SAFE_CAST({quoted} AS {type_name(field, limits=False)})"


def _is_among(sql: str, constants: Sequence[str | None]) -> str:
    values = list(dict.fromkeys(filter(None, constants)))
    tests = [f"{sql} IS NULL"] if None in constants else []
    if values:
        tests.append(f"{sql} = {values[0]}" if len(values) == 1 else f"{sql} IN ({', '.join(values)})")
    return tests[0] if len(tests) == 1 else any_of(tests)
