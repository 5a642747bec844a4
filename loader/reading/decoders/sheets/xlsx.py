"""Scans the XML of an xlsx workbook."""

import re
from zipfile import ZipFile

from loader.reading import limits
from loader.reading.decoders.sheets.package import Package
from loader.reading.decoders.sheets.scan import Place, SheetScan, check_extent, padded_digits

_CELL = rb"<(?:\w+:)?c\s"
_PLACE = rb"""\br=["']\$?([A-Za-z]+)\$?(\d+)["']"""
_FILLED = re.compile(_CELL + rb"[^>]*?" + _PLACE + rb"[^>]*+(?<!/)>")
_AT = _CELL + rb"(?=[^>]*?" + _PLACE + rb")"
_ERROR = re.compile(_AT + rb"""[^>]*?\bt=["']e["'][^>]*+(?<!/)>(?:<[^>]*>[^<]*){0,2}?<(?:\w+:)?v>([^<]*)""")
_NOT_CALCULATED = re.compile(
    _AT + rb"""(?![^>]*\bt=["']str)[^>]*><(?:\w+:)?f\b(?:[^>]*/>|[^<]*</[\w:]+>)"""
    rb"(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v></[\w:]+>)?</(?:\w+:)?c>"
)


def _column(letters: bytes) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + letter - 64
    return number - 1


def _place(found: re.Match[bytes]) -> Place:
    return int(found[2]) - 1, _column(found[1])


class XlsxScanner:
    def __init__(self, archive: ZipFile) -> None:
        package = self._package = Package(archive, "xl/workbook.xml")
        self._links = {
            sheet.get("name"): value
            for sheet in package.xml(package.workbook).iterfind("{*}sheets/{*}sheet")
            for key, value in sheet.attrib.items()
            if key.endswith("}id")
        }
        self._padding = self._padded_styles(package.styles) if package.styles else {}

    def _padded_styles(self, path: str) -> dict[bytes, int]:
        styles = self._package.xml(path)
        codes = {form.get("numFmtId"): form.get("formatCode", "") for form in styles.iterfind("{*}numFmts/*")}
        used = (padded_digits(codes.get(it.get("numFmtId"), "")) for it in styles.iterfind("{*}cellXfs/*"))
        return {b"%d" % index: digits for index, digits in enumerate(used) if digits}

    def scan(self, sheet: str) -> SheetScan:
        """Also refuses a sheet whose cells lie so far apart that calamine's grid would not fit in memory."""
        scan = SheetScan()
        styled = re.compile(_AT + rb"""[^>]*?\bs=["'](%s)["'][^>]*+(?<!/)>""" % b"|".join(self._padding))
        rows = columns = cells = 0
        rest = b""
        with self._package.open(self._package.linked(self._links[sheet])) as stream:
            while True:
                piece = stream.read(limits.BLOCK_BYTES)
                text = rest + piece
                end = text.rfind(b"row>") + 1 if piece else len(text)
                text, rest = text[:end], text[end:]
                if len(rest) > limits.ROW_BYTES:
                    raise limits.row_too_large(rows + 1)
                if places := _FILLED.findall(text):
                    rows = max(rows, max(int(row) for _, row in places))
                    columns = max(columns, max(map(_column, {letters for letters, _ in places})) + 1)
                cells += text.count(b"</c>")
                check_extent(sheet, max(rows * columns, cells))
                if b'"e"' in text or b"'e'" in text:
                    scan.texts |= {_place(found): found[3].decode() for found in _ERROR.finditer(text)}
                if b"<f" in text or b":f" in text:
                    scan.not_calculated.update(map(_place, _NOT_CALCULATED.finditer(text)))
                if self._padding:
                    scan.digits |= {_place(found): self._padding[found[3]] for found in styled.finditer(text)}
                if not piece:
                    return scan
