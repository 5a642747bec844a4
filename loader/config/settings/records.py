"""Declares `read.fields`, for lines of fixed width, and `read.records`, for several kinds of line."""

import re
from typing import Annotated

from loader.config.settings import values as v
from loader.config.settings.base import Settings, setting
from loader.config.settings.kinds import ListOf, Named, Text, WrittenAs
from loader.model.columns.names import match_key

_LONGEST_LINE = 1_000_000


def _span(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d{1,7})(?: *[-\u2013] *(\d{1,7}))?", text.strip(), re.ASCII)):
        raise ValueError
    first, last = int(found[1]), int(found[2] or found[1])
    if not 1 <= first <= last <= _LONGEST_LINE:
        raise ValueError("give the first character and the last, counted from 1")
    return first, last


_Span = Annotated[
    v.Unchecked[tuple[int, int]], Text("characters such as 6-25", _span, {"type": ["string", "integer"]})
]

Spans = Annotated[
    tuple[tuple[str, int, int], ...],
    WrittenAs(
        Annotated[dict[str, _Span], Named(v.COLUMN, match_key)],
        lambda spans: tuple((name, *span) for name, span in spans.items()),
    ),
]
"""Each field's name, with its first and last character."""


class RecordKind(Settings):
    name: str = ""
    starts: Annotated[tuple[v.AnyText, ...], ListOf(1, same=str)] = setting(
        ..., "What a line of this kind starts with."
    )
    fields: Spans = setting((), "Its fields, if they have fixed widths.")
    names: v.ColumnNames = setting((), "Its fields, if they are delimited.")

    @property
    def field_names(self) -> tuple[str, ...]:
        """Lists the fields' names. A kind of line that is passed over has none."""
        return self.names or tuple(name for name, _, _ in self.fields)


RecordKinds = Annotated[
    tuple[RecordKind, ...],
    WrittenAs(
        Annotated[dict[str, RecordKind], Named(v.COLUMN, match_key)],
        lambda kinds: tuple(kind.model_copy(update={"name": name}) for name, kind in kinds.items()),
    ),
]
