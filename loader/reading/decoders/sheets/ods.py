"""Finds what calamine misses in an ods workbook: errors, long durations, padding and formulas never run."""

import re
from collections import defaultdict
from itertools import product
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from python_calamine import PasswordError

from loader.reading.decoders.sheets.scan import Scanner, SheetScan, check_extent

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_PARAGRAPH = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}p"
_CALC_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_DURATION = re.compile(r"(-?)PT(\d+)H(\d+)M([\d.]+)S")


def scanner(archive: ZipFile) -> Scanner:
    """Scans all sheets at once, as they share one XML file, and returns a look-up by the sheet's name."""
    if b"encryption-data" in archive.read("META-INF/manifest.xml"):
        raise PasswordError
    sheets: dict[str, SheetScan] = defaultdict(dict)
    sheet, row = "", 0
    with archive.open("content.xml") as part:
        for event, element in iterparse(part, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                sheet, row = element.get(f"{_TABLE}name", ""), 0
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                rows = range(row, row := row + int(element.get(f"{_TABLE}number-rows-repeated", 1)))
                _scan_row(sheet, rows, element, sheets[sheet])
                element.clear()
    return sheets.__getitem__


def _scan_row(sheet: str, rows: range, cells: Element, found: SheetScan) -> None:
    column = 0
    for cell in cells:
        columns = range(column, column := column + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
        kind, shown = cell.get(f"{_OFFICE}value-type"), cell.findtext(_PARAGRAPH)
        if kind:
            check_extent(sheet, rows.stop * columns.stop)
        if cell.get(_CALC_TYPE) == "error":
            found |= dict.fromkeys(product(rows, columns), shown or "#N/A")
        elif kind == "time" and (span := _DURATION.fullmatch(cell.get(f"{_OFFICE}time-value", ""))):
            if span[1] or int(span[2]) >= 24:  # calamine understands only those that are a time of day.
                found |= dict.fromkeys(product(rows, columns), span.expand(r"\1\2:\3:\4"))
        elif kind == "float" and shown and re.fullmatch(r"0\d+", shown):
            found |= dict.fromkeys(product(rows, columns), len(shown))
        elif kind is None and shown is None and cell.get(f"{_TABLE}formula"):
            found[rows.start, columns.start] = None
