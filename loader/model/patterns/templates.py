"""Parses and fills text with `{captures}` in it, such as the table's name `{tenant}.orders`.

A capture is a part of a file's name that a pattern in `files` picks out. Templates are also used for a schema
file's path, and for `as_of`, where a capture may have a format, as in `{day:%d.%m.%Y}`.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cached_property, lru_cache

from loader.model.frozen import frozen
from loader.model.patterns.moments import check_clock, format_shape, formatted, has_year, year_first

_UNITS = {"%Y": "Yy", "%m": "mbB", "%d": "d", "%H": "HI", "%M": "M", "%S": "S"}


@frozen
class Capture:
    name: str
    format: str | None = None


@frozen
class Template:
    parts: tuple[str | Capture, ...]

    @cached_property
    def captures(self) -> tuple[Capture, ...]:
        return tuple(part for part in self.parts if isinstance(part, Capture))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(capture.name for capture in self.captures))

    def fill(self, values: Mapping[str, str | None]) -> str:
        return "".join(part if isinstance(part, str) else values[part.name] or "" for part in self.parts)

    def readings(self, text: str) -> Iterator[dict[str, str]]:
        """Yields each set of captures that fills this template to `text`, the longest first."""
        dead_ends: set[tuple[int, int]] = set()

        def rest(index: int, start: int) -> Iterator[dict[str, str]]:
            if index == len(self.parts):
                yield from [{}] if start == len(text) else []
            elif isinstance(part := self.parts[index], str):
                yield from rest(index + 1, start + len(part)) if text.startswith(part, start) else []
            elif (index, start) not in dead_ends:
                dead_ends.add((index, start))
                dot = text.find(".", start)
                for end in range(len(text) if dot < 0 else dot, start, -1):
                    for later in rest(index + 1, end):
                        dead_ends.discard((index, start))
                        if later.get(part.name, text[start:end]) == text[start:end]:
                            yield {part.name: text[start:end], **later}

        return rest(0, 0)


@lru_cache(maxsize=4096)
def parse_template(text: str) -> Template:
    """Splits text into its literal parts and captures, or raises ValueError."""
    parts: list[str | Capture] = []
    for index, piece in enumerate(re.split(r"\{([^{}]*)\}", text)):
        if index % 2:
            parts.append(_capture(piece))
        elif "{" in piece or "}" in piece:
            raise ValueError("a brace has no partner")
        elif piece:
            parts.append(piece)
    return Template(tuple(parts))


def _capture(text: str) -> Capture:
    name, colon, time_format = text.partition(":")
    if "," in name:
        raise ValueError("braces capture; for alternatives, list several patterns")
    if not name.isidentifier():
        raise ValueError("a capture is written {name}, with letters, digits and _")
    if colon:
        format_shape(time_format)
    return Capture(name, time_format or None)


def check_as_of(text: str) -> str:
    """Returns the `as_of` setting, or raises ValueError if it cannot give a time."""
    template = parse_template(text)
    if not template.captures:
        raise ValueError("it uses no capture, so every file would have the same time")
    if (time_format := _whole_format(template)) is not None:
        format_shape(time_format)
        if not has_year(time_format):
            raise ValueError("the format has no year")
        check_clock(time_format)
    return text


def as_of_moment(text: str, values: Mapping[str, str | None], captures: Mapping[str, Capture]) -> datetime:
    """Returns the time that `as_of` makes of a name's `values`, or raises ValueError.

    `captures` are those of the pattern in `files`. Whole dates among the values are in ISO 8601 already.
    """
    template = parse_template(text)
    if time_format := _whole_format(template):
        return formatted(template.fill(values), time_format)
    ordered = {
        name: _largest_unit_first(values[name] or "", captures[name].format) for name in template.names
    }
    return year_first(template.fill(ordered))


def _largest_unit_first(text: str, time_format: str | None) -> str:
    """Spells a part of a date or time as `year_first` reads it, so `Dec20` in %b%y gives 202012."""
    if (
        not time_format
        or re.search("%[jsfz]", time_format)
        or (has_year(time_format) and "%d" in time_format)
    ):
        return text
    units = (unit for unit, spellings in _UNITS.items() if re.search(f"%[{spellings}]", time_format))
    if not has_year(time_format):  # A leap year, so that 29 February is a date.
        return formatted(f"2000 {text}", f"%Y {time_format}").strftime("".join(units))
    return formatted(text, time_format).strftime("".join(units))


def _whole_format(template: Template) -> str | None:
    """Returns one strptime format for the filled template, or None if its captures have no formats."""
    formats = [capture.format for capture in template.captures]
    if not any(formats):
        return None
    if not all(formats):
        raise ValueError("give every capture a format, or none")
    return "".join(p.replace("%", "%%") if isinstance(p, str) else p.format or "" for p in template.parts)
