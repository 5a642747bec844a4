"""Notices a row whose `order_by` or `watermark` time is so far ahead that no later row could replace it.

This refuses nothing, as `where` may yet drop the row. It only marks the batches in which the mode must look
for such a row with a query.
"""

from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from loader.model.columns.types import TIME_TYPES
from loader.planning.modes.contract import FAR_AHEAD
from loader.reading.converter import TypedChunk


def is_dated_ahead(chunk: TypedChunk, ordering: str | None, written: datetime) -> bool:
    """True if the column `ordering` has a time more than `FAR_AHEAD` after the file was `written`."""
    field = next((plan.field for plan in chunk.plans if plan.field.name == ordering), None)
    if field is None or field.type not in TIME_TYPES or field.mode == "REPEATED":
        return False
    values, horizon = chunk.batch.column(field.name), written + FAR_AHEAD
    # A DATETIME is staged as text, which sorts as the time does.
    limit = {"DATE": horizon.date(), "DATETIME": horizon.date().isoformat(), "TIMESTAMP": horizon}[field.type]
    return bool(pc.any(pc.greater(values, pa.scalar(limit, values.type))).as_py())
