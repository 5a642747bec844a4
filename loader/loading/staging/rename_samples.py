"""Reads some values on both sides of a likely rename, so that its hint names the right column first."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from loader.model.errors import DeliveryError, FileGone, Held, ServiceError
from loader.model.faults import BadRow
from loader.model.ports import Sources
from loader.model.sql.quoting import table_name
from loader.model.sql.statements import TARGET, columns, select
from loader.model.values import Field, Row, SourceFile, TableSpec
from loader.planning.modes.target import any_partition
from loader.planning.schema.inputs import ReadRequest
from loader.planning.schema.rename_ranking import LikelyRename
from loader.reading.files import read_file

_ROWS = 1000

LookUp = Callable[[str], list[Row]]


class _FirstRows:
    def __init__(self) -> None:
        self.found: list[Row] = []

    def begin(self, fields: tuple[Field, ...]) -> None:
        self.found = []

    def member(self, name: str, place: int) -> None:
        pass

    def rows(self, batch: pa.RecordBatch) -> None:
        self.found += batch.slice(0, _ROWS - len(self.found)).to_pylist()

    def bad_row(self, row: BadRow) -> None:
        pass


def ranked_by_values(
    rename: LikelyRename,
    file: SourceFile,
    request: ReadRequest,
    table: TableSpec | None,
    sources: Sources,
    look_up: LookUp,
) -> Held:
    """Returns the hold `rename`, with its candidates ordered by how alike their values are.

    If a file lacks `phone` and `fax` and brings `tel`, the names do not say which was renamed. So up to 1,000
    rows of the file are compared with as many of the table, which `look_up` queries. The hold is returned as
    it is if there is only one candidate, or nothing to compare.
    """
    names = [old.name for old in rename.choices if old.is_stored]
    if table is None or not names or not rename.is_ambiguous:
        return rename
    # The delivery is held either way, so a failure here only leaves the hint as it was.
    with suppress(DeliveryError, FileGone, OSError, ServiceError):
        sink, request = _FirstRows(), replace(request, sample=True, new_columns="add", max_bad_rows=None)
        read_file(lambda: sources.open(file), file, request, sink)
        query = select(columns(TARGET, names), f"{table_name(table.ref)} AS {TARGET}", any_partition(table))
        return rename.ranked_by(_as_text(look_up(f"{query}\nLIMIT {_ROWS}")), _as_text(sink.found))
    return rename


def _as_text(rows: list[Row]) -> dict[str, list[str]]:
    values = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            if value is not None:
                values[name].append(str(value))
    return values
