"""Estimates the bytes that BigQuery would bill for a table in a day, for `loader plan` and `loader check`."""

from datetime import timedelta

from loader.config.settings.tables import TableSettings
from loader.model.frozen import frozen
from loader.model.values import TableSpec

WARN_FROM_DAILY_BYTES = 10**12
_SHORTEST_BATCH = timedelta(seconds=4)
_UNITS = ("bytes", "kB", "MB", "GB", "TB", "PB")


@frozen
class DailyCost:
    """The cost of a table that gets a batch in every `batch.interval`."""

    settings: TableSettings
    table: TableSpec
    batch_bytes: int

    @property
    def batches(self) -> int:
        return max(1, timedelta(days=1) // max(self.settings.batch.interval, _SHORTEST_BATCH))

    @property
    def bytes(self) -> int:
        return self.batches * self.batch_bytes

    def __str__(self) -> str:
        batches = f"{self.batches:,} batches of {_size(self.batch_bytes)}"
        return f"{_size(self.bytes)} a day if it is busy all day, in {batches}"

    @property
    def warning(self) -> str | None:
        if self.bytes < WARN_FROM_DAILY_BYTES:
            return None
        if self.table.partitioning:
            cause, fix = "Each batch is billed for every partition that it touches", "Raise `batch.interval`"
        else:
            cause = "Each batch is billed for the whole table"
            fix = "Raise `batch.interval`, or set `partition_by` and run `loader migrate`"
        return f"{cause}: {self}. {fix}."


def _size(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, len(_UNITS) - 1)
    return f"{count / 1000**power:,.{min(power, 1)}f} {_UNITS[power]}"
