"""Finds the errors and padding that calamine misses in an xls workbook, with the slower library xlrd."""

import sys

import xlrd

from loader.reading.decoders.sheets.scan import Scanner, SheetScan, padded_digits


def scanner(data: bytes) -> Scanner:
    book = xlrd.open_workbook(
        file_contents=data,
        logfile=sys.stderr,
        formatting_info=True,
        on_demand=True,
        ragged_rows=True,
        ignore_workbook_corruption=True,  # Some exporters get a size wrong, and Excel does not mind.
    )
    formats = {key: form.format_str or "" for key, form in book.format_map.items()}
    padding = dict(enumerate(padded_digits(formats.get(style.format_key, "")) for style in book.xf_list))
    has_padding = any(padding.values())

    def scan(sheet: str) -> SheetScan:
        found, cells = SheetScan(), book.sheet_by_name(sheet)
        for row in range(cells.nrows):
            for column, kind in enumerate(cells.row_types(row)):
                if kind == xlrd.XL_CELL_ERROR:
                    found[row, column] = xlrd.error_text_from_code.get(cells.cell_value(row, column), "#N/A")
                elif has_padding and (digits := padding.get(cells.cell_xf_index(row, column))):
                    found[row, column] = digits
        book.unload_sheet(sheet)
        return found

    return scan
