"""Describes what a scanner finds in a sheet, beyond the values that the library calamine gives."""

import re
from collections.abc import Callable

from loader.model.errors import Rejected
from loader.reading import limits

SheetScan = dict[tuple[int, int], str | int | None]
"""Maps a cell's row and column, counted from 0, to what calamine misses there.

That is the text of a value that it drops, such as #N/A; or the number of digits to which a format such as
00000 pads the cell; or None for a formula that was never calculated.
"""
Scanner = Callable[[str], SheetScan]
"""Scans the sheet that has this name."""


def padded_digits(number_format: str) -> int:
    """Returns how many digits the format pads a number to, or 0 if it does not pad."""
    return len(number_format) if re.fullmatch("00+", number_format) else 0


def check_extent(sheet: str, cells: int) -> None:
    if cells > limits.WORKBOOK_CELLS:
        raise Rejected(
            "file_too_large",
            f"sheet {sheet!r} spans more than the limit of {limits.WORKBOOK_CELLS:,} cells",
            "Delete stray cells far from the table, or save it as CSV",
        )
