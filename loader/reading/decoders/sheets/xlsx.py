"""Finds what calamine misses in an xlsx workbook: errors, padding and formulas that were never run.

The workbook is a zip file. Its members are called parts, and are found by following links.
"""

import posixpath
from collections.abc import Iterator
from functools import lru_cache
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile

from loader.reading.decoders.sheets.scan import SheetScan, check_extent, padded_digits


class XlsxPackage:
    usual_workbook = "xl/workbook.xml"
    """The path of the main part, in a file that has no link to it."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        # Letter case does not count in a part's name, and some writers use backslashes.
        self._parts = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        workbook = self._links_from("").get("officeDocument", self.usual_workbook)
        links = self._links_from(workbook)
        self.sheets = {name: links[link] for name, link in self.sheet_links(workbook) if link in links}
        # calamine looks beside the workbook, whether or not there is a link.
        styles = links.get("styles", posixpath.join(posixpath.dirname(workbook), f"styles{workbook[-4:]}"))
        formats = self.number_formats(styles) if styles in self._parts else ()
        self.padding = {style: digits for style, it in enumerate(formats) if (digits := padded_digits(it))}

    def open(self, path: str) -> IO[bytes]:
        return self._archive.open(self._parts[path])

    def _xml(self, path: str) -> ElementTree.Element:
        with self.open(path) as part:
            return ElementTree.parse(part).getroot()

    def _links_from(self, path: str) -> dict[str, str]:
        """Returns the paths of the parts that this one refers to, both by the link's id and by its kind."""
        folder, name = posixpath.split(path)
        listing, links = posixpath.join(folder, "_rels", f"{name}.rels"), {}
        for link in self._xml(listing) if listing in self._parts else ():
            target = (
                posixpath.normpath(posixpath.join("/", folder, link.get("Target", ""))).lstrip("/").lower()
            )
            if target in self._parts:
                links[link.get("Id", "")] = target
                links.setdefault(posixpath.basename(link.get("Type", "")), target)
        return links

    def sheet_links(self, workbook: str) -> Iterator[tuple[str, str]]:
        """Yields each sheet's name, with the id of the link to its part."""
        for sheet in self._xml(workbook).iterfind("{*}sheets/{*}sheet"):
            yield from ((sheet.get("name", ""), link) for key, link in sheet.items() if key.endswith("}id"))

    def number_formats(self, styles: str) -> Iterator[str]:
        """Gives the format of each style of cell, in their order."""
        root = self._xml(styles)
        codes = {form.get("numFmtId"): form.get("formatCode", "") for form in root.iterfind("{*}numFmts/*")}
        return (codes.get(style.get("numFmtId"), "") for style in root.iterfind("{*}cellXfs/*"))

    def scan(self, sheet: str) -> SheetScan:
        """Scans a sheet, and refuses it if its cells lie too far apart for calamine's grid."""
        found, row, height, width = SheetScan(), 0, 0, 0
        with self.open(self.sheets[sheet]) as part:
            for cells in (it for _, it in ElementTree.iterparse(part) if it.tag.endswith("row")):
                # A row or a cell that does not give its place follows the one before it.
                row, column, prefix = int(cells.get("r", row + 1)), 0, cells.tag.removesuffix("row")
                for cell in cells:
                    letters = (place := cell.get("r", "")).rstrip("0123456789")
                    row, column = (
                        (int(place[len(letters) :]), _column(letters)) if place else (row, column + 1)
                    )
                    if not len(cell):
                        continue
                    height, width, kind = max(height, row), max(width, column), cell.get("t")
                    if cell[0].tag == prefix + "f" and kind != "str" and not _has_result(cell):
                        found[row - 1, column - 1] = None
                    elif kind == "e":
                        found[row - 1, column - 1] = cell.findtext(prefix + "v", "")
                    elif self.padding and (digits := self.padding.get(int(cell.get("s") or 0))):
                        found[row - 1, column - 1] = digits
                check_extent(sheet, height * width)
                cells.clear()
        return found


def _has_result(cell: ElementTree.Element) -> bool:
    """True if a value follows the formula that is this cell's first child."""
    return any(len(part) or (part.text or "").strip() for part in cell[1:])


@lru_cache(maxsize=1024)
def _column(letters: str) -> int:
    """Returns a column's number: 1 for A, and 27 for AA."""
    number = 0
    for letter in letters.upper().strip("$"):
        number = number * 26 + ord(letter) - ord("A") + 1
    return number
