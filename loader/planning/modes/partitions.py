"""Finds the partitions that a batch can touch, and names them as constants in the MERGE.

BigQuery bills a MERGE for the whole table, unless its ON clause limits the partition column by constants. So
a look-up first lists the partitions of the batch's rows and, if a key may move between partitions, of the
stored rows that have those keys.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from loader.model.sql.quoting import literal
from loader.model.sql.statements import INPUT, TARGET, all_of, any_of, column, select
from loader.model.values import Field, Partitioning
from loader.planning.modes.contract import Asking
from loader.planning.modes.incoming import INCOMING_ROWS, Incoming
from loader.planning.modes.inputs import ALWAYS
from loader.planning.modes.key_ranges import key_ranges
from loader.planning.modes.lookups import ask
from loader.planning.modes.target import any_partition, target_in_lookup

MAX_RANGES = 200
_NULL = "null"
_TEXT_LENGTH = {"YEAR": 4, "MONTH": 7, "DAY": 10, "HOUR": 13}
_EPOCH = datetime(1, 1, 1, tzinfo=UTC)


class PartitionFilter:
    """Limits a MERGE to the partitions and key ranges that the batch can touch.

    Make one with `start`. Add `questions`, which are named subqueries, to a query that runs before the write.
    Then give that query's answers to `conditions`. Both methods may yield a query for the caller to run.
    """

    @classmethod
    def start(
        cls, incoming: Incoming, among: Sequence[str] = (), among_incoming: Sequence[str] = ()
    ) -> Asking[Self]:
        """Makes the filter, after looking up the ranges of the batch's keys.

        Only the target's rows that meet `among` count, and only the incoming rows that meet `among_incoming`.
        """
        return cls(incoming, (yield from key_ranges(incoming)), among, among_incoming)

    def __init__(
        self, incoming: Incoming, in_range: Sequence[str], among: Sequence[str], among_incoming: Sequence[str]
    ) -> None:
        self.in_range = in_range
        """The conditions of `key_ranges`, for any other look-up that reads the target."""
        self._among_incoming = among_incoming
        self._incoming, self._among = incoming, [*among, *in_range]
        context = self._context = incoming.context
        partitioning = context.target.partitioning
        self._field = None
        if context.existing and partitioning and partitioning.column:
            self._field = incoming.inputs.target_field(partitioning.column)
        self._partitioning = partitioning or Partitioning(None)
        name = self._field.name if self._field else ""
        value = incoming.values.get(name)
        self._is_staged = value is not None and value.keep != ALWAYS
        self._in_key = name in incoming.key.column_names
        self.keys_stay = self._is_staged and (self._in_key or context.settings.keys_stay_in_partition)
        """True if no key moves to another partition, so the batch's own rows show which it touches."""
        # A delete may hold only its key, and then does not say which partition its row is in.
        self._null_is_unknown = not self._in_key and (incoming.may_delete or name in incoming.keep_flags)

    @property
    def questions(self) -> dict[str, str]:
        return self._question(look_in_target=not self.keys_stay)

    def conditions(self, answers: Mapping[str, Any]) -> Asking[list[str]]:
        """Returns conditions that hold for every row of the target which has one of the batch's keys."""
        if self._field is None:
            return [*any_partition(self._context.target), *self.in_range]
        if self.keys_stay and self._null_is_unknown and _NULL in answers["partitions"]:
            answers = yield from ask(self._incoming.steps, self._question(look_in_target=True))
        return [
            partition_filter(self._field, self._partitioning, answers["partitions"] or ()),
            *self.in_range,
        ]

    def _question(self, *, look_in_target: bool) -> dict[str, str]:
        context = self._context
        if self._field is None or context.existing is None:
            return {}
        sources = []
        if self._is_staged:
            sources.append(
                select({"label": self._label(INPUT, self._field)}, INCOMING_ROWS, self._among_incoming)
            )
        if look_in_target:
            rows = target_in_lookup(context, context.existing, self._among)
            rows += f"\nJOIN {INCOMING_ROWS} ON {all_of(self._incoming.key.finds(TARGET, INPUT))}"
            sources.append(select({"label": self._label(TARGET, self._field)}, rows, self._among_incoming))
        labels = "\nUNION ALL ".join(sources)
        return {"partitions": f"ARRAY(SELECT DISTINCT label FROM ({labels}))"}

    def _label(self, alias: str, field: Field) -> str:
        """Returns the SQL that names a row's partition: the start of its date, or the number of its range."""
        value = column(alias, field.name)
        if self._partitioning.range:
            start, end, step = self._partitioning.range
            inside = f"LEAST(GREATEST({value}, {start}), {end})"
            number = f"IF({value} < {start}, -1, DIV({inside} - ({start}), {step}))"
            return f"IF({value} IS NULL, '{_NULL}', CAST({number} AS STRING))"
        length = _TEXT_LENGTH[self._partitioning.unit or "DAY"]
        return f"IFNULL(SUBSTR(CAST({value} AS STRING), 1, {length}), '{_NULL}')"


def partition_filter(field: Field, partitioning: Partitioning, labels: Iterable[str]) -> str:
    """Returns the condition that a row of the target is in a partition with one of these labels.

    The labels 2025-01-01 and 2025-01-02 give `day >= DATE '2025-01-01' AND day < DATE '2025-01-03'`.
    """
    value, found = column(TARGET, field.name), set(labels)
    numbers = sorted(_partition_number(partitioning, label) for label in found - {_NULL})
    # With no partition at all, that of the NULLs stands in: some filter must be there.
    tests = [f"{value} IS NULL"] if _NULL in found or not numbers else []
    for first, last in _covering_ranges(numbers):
        low, high = (
            _partition_start(field, partitioning, first),
            _partition_start(field, partitioning, last + 1),
        )
        bounds = [f"{value} >= {low}"] * (low is not None) + [f"{value} < {high}"] * (high is not None)
        tests.append(f"({all_of(bounds or [f'{value} IS NOT NULL'])})")
    return any_of(tests)


def _covering_ranges(numbers: Sequence[int]) -> list[tuple[int, int]]:
    """Returns ranges that cover the numbers. Only the widest gaps split them, to keep the SQL short."""
    if not numbers:
        return []
    gaps = [(numbers[at] - numbers[at - 1], at) for at in range(1, len(numbers))]
    cuts = sorted(at for width, at in sorted(gaps, reverse=True)[: MAX_RANGES - 1] if width > 1)
    return [
        (numbers[start], numbers[end - 1])
        for start, end in zip([0, *cuts], [*cuts, len(numbers)], strict=True)
    ]


def _partition_number(partitioning: Partitioning, label: str) -> int:
    """Numbers a partition so that neighbouring partitions have neighbouring numbers."""
    if partitioning.range:
        return int(label)
    year, month, day, hour = (
        int(label[a:b] or default) for a, b, default in ((0, 4, 1), (5, 7, 1), (8, 10, 1), (11, 13, 0))
    )
    days = datetime(year, month, day, tzinfo=UTC).toordinal() - 1
    numbers = {"YEAR": year, "MONTH": year * 12 + month - 1, "DAY": days, "HOUR": days * 24 + hour}
    return numbers[partitioning.unit or "DAY"]


def _partition_start(field: Field, partitioning: Partitioning, number: int) -> str | None:
    """Returns the lowest value of a partition as a constant, or None beyond either end."""
    if partitioning.range:
        start, end, step = partitioning.range
        value = start + number * step
        return str(value) if start <= value <= end else None
    with suppress(ValueError, OverflowError):
        if partitioning.unit == "YEAR":
            moment = _EPOCH.replace(year=number)
        elif partitioning.unit == "MONTH":
            moment = _EPOCH.replace(year=number // 12, month=number % 12 + 1)
        else:
            moment = _EPOCH + timedelta(hours=number if partitioning.unit == "HOUR" else number * 24)
        if field.type == "DATE":
            return literal(moment.date(), field)
        return literal(moment if field.type == "TIMESTAMP" else moment.replace(tzinfo=None), field)
    return None
