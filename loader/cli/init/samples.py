"""Reads one sample of `loader init`, and compares several: for a key, clashing types and renamed columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from loader.model.columns.fields import by_key, can_widen
from loader.model.columns.names import match_key
from loader.model.faults import BadRow
from loader.model.frozen import frozen
from loader.model.values import Field, SourceFile
from loader.planning.schema.inputs import ReadReport, ReadRequest
from loader.planning.schema.rename_ranking import Candidate, likeness, one_to_one, ranked_pairs, type_likeness
from loader.reading.files import read_file

_CLEARLY_ALIKE = 4.5
"""Two columns of one type reach this `likeness` if their values look alike, or their names do."""

_KEY_TYPES = ("INT64", "STRING")
_MOST_KEY_BYTES = 256 * 1024**2
_KEY_WORDS = ("id", "uuid", "guid", "key", "code", "sku", "no", "number", "symbol")
_FIRST_ROWS_KEPT = 200


@frozen
class Sample:
    report: ReadReport
    unique: tuple[str, ...]
    """The columns with no NULL and no repeated value."""
    first_rows: pa.RecordBatch | None
    as_proposed: "Sample | None" = None
    """The same file, read again with the `proposed` settings."""
    proposed: Mapping[str, object] = field(default_factory=dict)
    """`read` settings for the user to decide on: a `preset`, a `root`, or the advice of a refusal."""
    failure: str | None = None
    """Why the sample does not load without a further setting."""

    def values_of(self, names: Iterable[str]) -> dict[str, list[str]]:
        if self.first_rows is None:
            return {}
        return {name: list(map(str, self.first_rows[name].drop_null().to_pylist())) for name in names}


class _KeySink:
    """Takes the rows of a sample from the reader, and keeps only what is needed to guess keys and renames."""

    def begin(self, fields: tuple[Field, ...]) -> None:
        self._names = [it.name for it in fields if it.type in _KEY_TYPES and it.mode != "REPEATED"]
        self._batches: list[pa.RecordBatch] = []
        self._bytes = 0
        self.first_rows: pa.RecordBatch | None = None

    def rows(self, batch: pa.RecordBatch) -> None:
        if self.first_rows is None:
            # The copy lets go of the rest of the batch.
            self.first_rows = pa.concat_batches([batch[:_FIRST_ROWS_KEPT]])
        if self._bytes < _MOST_KEY_BYTES:
            self._batches.append(batch.select(self._names))
            self._bytes += self._batches[-1].nbytes

    def member(self, name: str, place: int) -> None:
        pass

    def bad_row(self, row: BadRow) -> None:
        pass

    def unique(self) -> tuple[str, ...]:
        if not self._batches:
            return tuple(self._names)
        rows = pa.Table.from_batches(self._batches)
        return tuple(name for name in self._names if pc.count_distinct(rows[name]).as_py() == len(rows))


def read_sample(open_file: Callable[[], BinaryIO], file: SourceFile, request: ReadRequest) -> Sample:
    sink = _KeySink()
    report = read_file(open_file, file, request, sink)
    return Sample(report, sink.unique(), sink.first_rows)


def key_candidates(table: str, names: Iterable[str]) -> list[str]:
    """Returns the names that sound like a key. For `orders`, `id` and `order_id` come before `user_id`.

    The name matters, as a row number, a time or an amount may also be unique in a sample.
    """
    thing = match_key(table)
    things = {thing, thing.removesuffix("s"), thing.removesuffix("es"), thing.removesuffix("ies") + "y"}
    own = {"id", "uuid", "guid", *(f"{it}{word}".replace("_", "") for it in things for word in _KEY_WORDS)}
    named = [name for name in names if match_key(name).endswith(_KEY_WORDS)]
    return sorted(named, key=lambda name: match_key(name).replace("_", "") not in own)


def disputed_types(samples: Sequence[Sample], joint: Iterable[Field]) -> list[Field]:
    """Returns the columns whose types differ so much between samples that they must be declared.

    `joint` has, for each column, the type that holds the values of all the samples.
    """
    typed = [[it.field for it in sample.report.columns if it.typing != "unseen"] for sample in samples]
    return _disputed(joint, typed, may_widen=True)


def _disputed(joint: Iterable[Field], samples: Sequence[Sequence[Field]], *, may_widen: bool) -> list[Field]:
    found, keyed = [], [by_key(fields) for fields in samples]
    for column in joint:
        seen = [it[key] for it in keyed if (key := match_key(column.name)) in it]
        if may_widen and all(map(can_widen, (column, *seen))):
            continue
        if any((it.type, it.mode) != (column.type, column.mode) for it in seen):
            found.append(column)
        elif inner := _disputed(column.fields, [it.fields for it in seen], may_widen=False):
            found.append(replace(column, fields=tuple(inner)))
    return found


def common_settings(detections: list[Mapping[str, str]]) -> dict[str, str]:
    """Returns the `read` settings on which no two samples differ."""
    merged = {name: value for detected in detections for name, value in detected.items()}
    return {
        name: value
        for name, value in merged.items()
        if all(it.get(name, value) == value for it in detections)
    }


def likely_renames(samples: Sequence[Sample]) -> dict[str, list[str]]:
    """Maps each column that seems renamed to its later names, as in {"zip": ["postcode"]}."""
    names: dict[str, list[str]] = {}
    samples = [sample for sample in samples if sample.report.rows]
    present = [set(map(match_key, sample.report.order)) for sample in samples]
    for index in range(1, len(samples)):
        before, after = samples[index - 1], samples[index]
        gone = _column_positions(before, present[index - 1].difference(*present[index:]))
        new = _column_positions(after, present[index].difference(*present[:index]))
        values = before.values_of(it.name for it in gone), after.values_of(it.name for it in new)
        likely = [
            (old, it)
            for old, it in ranked_pairs(dict.fromkeys(gone, tuple(new)), *values)
            if type_likeness(old.field, it.field)
            and (gone[old] == new[it] or likeness(old, it, *values) >= _CLEARLY_ALIKE)
        ]
        for old, it in one_to_one(likely).items():
            first = next((name for name, later in names.items() if old.name in later), old.name)
            names.setdefault(first, []).append(it.name)
    return names


def _column_positions(sample: Sample, keys: set[str]) -> dict[Candidate, int]:
    """Maps each of these columns to its position in the file."""
    report = sample.report
    order = list(map(match_key, report.order))
    return {
        Candidate(it.field.name, None if it.typing == "unseen" else it.field): order.index(key)
        for it in report.columns
        # In JSON, a key that some rows lack may as well be absent from a whole file.
        if (key := match_key(it.field.name)) in keys and (report.tabular or it.field.name not in report.nulls)
    }
