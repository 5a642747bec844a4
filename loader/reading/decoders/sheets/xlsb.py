"""Finds the errors and padding that calamine misses in an xlsb workbook, by the records of [MS-XLSB]."""

import io
import struct
from collections.abc import Iterator

from xlrd import error_text_from_code

from loader.reading.decoders.sheets.scan import SheetScan
from loader.reading.decoders.sheets.xlsx import XlsxPackage
from loader.reading.decoders.varints import read_varint

_ROW, _FORMAT, _STYLE, _SHEET, _START_OF_CELL_STYLES = 0, 44, 47, 156, 617
_NUMBERS = (2, 5, 9)
_ERRORS = (3, 11)


class XlsbPackage(XlsxPackage):
    """The parts are linked as in xlsx, but are not XML."""

    usual_workbook = "xl/workbook.bin"

    def sheet_links(self, workbook: str) -> Iterator[tuple[str, str]]:
        for kind, data in self._records(workbook):
            if kind == _SHEET:
                link, rest = _text(data[8:])
                yield _text(rest)[0], link

    def number_formats(self, styles: str) -> Iterator[str]:
        formats: dict[bytes, str] = {}
        is_of_cells = False
        for kind, data in self._records(styles):
            is_of_cells |= kind == _START_OF_CELL_STYLES
            if kind == _FORMAT:
                formats[data[:2]] = _text(data[2:])[0]
            elif kind == _STYLE and is_of_cells:
                yield formats.get(data[2:4], "")

    def scan(self, sheet: str) -> SheetScan:
        found, row = SheetScan(), 0
        for kind, data in self._records(self.sheets[sheet]):
            if kind == _ROW:
                [row] = struct.unpack_from("<I", data)
            elif kind in _NUMBERS or kind in _ERRORS:
                column, style = struct.unpack_from("<IH", data)
                if kind in _ERRORS:
                    found[row, column] = error_text_from_code.get(data[8], "#N/A")
                elif digits := self.padding.get(style):
                    found[row, column] = digits
        return found

    def _records(self, path: str) -> Iterator[tuple[int, bytes]]:
        with self.open(path) as part:
            data = part.read()
        stream = io.BytesIO(data)
        while stream.tell() < len(data):
            yield read_varint(stream), stream.read(read_varint(stream))


def _text(data: bytes) -> tuple[str, bytes]:
    """Returns the text at the start, and the bytes after it."""
    end = 4 + 2 * int.from_bytes(data[:4], "little")
    return data[4:end].decode("utf-16-le", "replace"), data[end:]
