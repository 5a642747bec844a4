"""Declares `Fault`, which says as data what is wrong with a delivery or a table, and words it for a person.

A fault keeps the file's values apart from its words. Values can therefore be left out for a table with
private columns, and no code has to take a sentence apart.
"""

import json
import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from typing import Any

from loader.model.frozen import frozen

MOST_FAULTS = 100
"""One refusal keeps at most this many faults."""
_MOST_WORDED = 5
_MOST_LINES_WORDED = 10
_LONGEST_VALUE = 100
_USUAL_REMEDY = "Mend the file"
"""This remedy is listed first, ahead of the settings that suit rarer causes."""
_CHECK_OUTCOMES = {
    "warn": ", and only warns",
    "set_aside": ", and set rows aside",
    "forced": ", and was overridden",
}

FORCE, SKIP, MIGRATE = "retry --force", "skip", "migrate TABLE"
"""The commands that remedies often name."""


@frozen
class Remedy:
    """One way to settle a fault: change the settings, then run the command. The default is `loader retry`."""

    words: str = ""
    """The start of the advice, such as "If that means NULL", or all of it if no other field is set."""
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The table's settings by dotted path, such as `read.nulls`. None takes the setting out."""
    adds: Mapping[str, Sequence[str]] = field(default_factory=dict, hash=False)
    """The items to add to settings that are lists, such as `allow`."""
    asks: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Settings whose value only the user knows, each with a description, such as "the file's encoding"."""
    command: str | None = None
    """What follows `loader`, such as "retry --force"."""
    left_out: int | None = None
    """How many rows the settings skip. If this is set, the reader tries them before it suggests them."""
    quotes_values: bool = False
    """True if the settings repeat values of the file."""

    @property
    def steps(self) -> str:
        """Words the settings and the command, as in "set `read.quote` to "" and run `loader migrate`"."""
        values = {name: _as_yaml(it) for name, it in self.settings.items() if it is not None} | dict(
            self.asks
        )
        assignments = " and ".join(f"`{name}` to {value}" for name, value in values.items())
        steps = [f"take out `{name}`" for name, value in self.settings.items() if value is None]
        steps += [f"set {assignments}"] if values else []
        steps += [f"add {', '.join(map(_as_yaml, items))} to `{name}`" for name, items in self.adds.items()]
        if self.command:
            # Forcing a file in can lose rows, so that command is never ready to paste.
            steps.append("retry it with --force" if self.command == FORCE else f"run `loader {self.command}`")
        return " and ".join(steps)

    def __str__(self) -> str:
        parts = [self.words, self.steps]
        if self.left_out is not None:
            rows = {0: "no row", 1: "1 row"}.get(self.left_out, f"{self.left_out:,} rows")
            parts.append(f"which leaves out {rows}")
        return capitalized(", ".join(filter(None, parts)))

    def without_values(self) -> "Remedy":
        if not self.quotes_values:
            return self
        return Remedy(self.words, asks=dict.fromkeys(self.names, "a list with those values"))

    @property
    def names(self) -> tuple[str, ...]:
        """The paths of all the settings that it changes."""
        return (*self.settings, *self.adds, *self.asks)

    def renamed(self, rename: Callable[[str], str]) -> "Remedy":
        """Returns the same remedy for settings that have other paths."""
        return replace(
            self,
            settings={rename(name): value for name, value in self.settings.items()},
            adds={rename(name): items for name, items in self.adds.items()},
            asks={rename(name): description for name, description in self.asks.items()},
        )


@frozen
class Example:
    """Rows that show a fault which is not any one row's, such as a key that repeats."""

    lines: tuple[int, ...] = ()
    values: Mapping[str, str | None] = field(default_factory=dict, hash=False)
    """What those rows have in the columns that matter."""
    file: str | None = None
    """The file, which is named only if it is one of a folder's or a member of an archive."""
    times: int = 1
    """How many rows have these values, which may be more than `lines` lists."""

    def __str__(self) -> str:
        lines = ", ".join(map(str, self.lines[:_MOST_LINES_WORDED]))
        place = [self.file and repr(self.file), lines and f"line{'s' * (len(self.lines) > 1)} {lines}"]
        about = [f"{name}={_quoted(value)}" for name, value in self.values.items()]
        about += [f"{self.times:,} times"] if self.times > 1 else []
        return (", ".join(filter(None, place)) or "a row") + (f" ({', '.join(about)})" if about else "")


@frozen
class Fault:
    """One thing that is wrong, with its place and the ways to settle it."""

    code: str
    """A stable word with an entry in the runbook."""
    problem: str = ""
    """A clause that the file's sender may read, such as "it has no header". It holds no value of the file."""
    remedies: tuple[Remedy, ...] = ()
    detail: str = ""
    """Words that continue `problem` for the operator alone, such as settings. They quote no value either."""
    file: str | None = None
    """The object's name or URI, followed by the member's path if the object is an archive."""
    line: int | None = None
    column: str | None = None
    """The table's name for the column, or the dotted path of a nested field."""
    header: str | None = None
    """The file's own name for the column, if that differs."""
    value: str | None = None
    """The value at fault or, with no column, the text of a row that could not be split."""
    examples: tuple[Example, ...] = ()
    quote: str = ""
    """The words of a service, a library or an earlier release, which may repeat values."""
    check: str | None = None
    """The name of the check that found it."""
    action: str | None = None
    """That check's `on_fail`, or "forced" if a person overrode it."""

    def __str__(self) -> str:
        return describe([self])

    def without_values(self) -> "Fault":
        """Returns a copy that quotes nothing from the file, for a table with private columns."""
        remedies = tuple(it.without_values() for it in self.remedies)
        examples = tuple(replace(it, values={}) for it in self.examples)
        return replace(self, value=None, examples=examples, quote="", remedies=remedies)

    def for_table(self, table: str) -> "Fault":
        """Names the table in its remedies' commands, as the code that found the fault may not know it."""
        command = f"migrate {shell_word(table)}"
        remedies = (replace(it, command=command) if it.command == MIGRATE else it for it in self.remedies)
        return replace(self, remedies=tuple(remedies))

    @property
    def cause(self) -> str:
        """Says what is wrong, without the place or the remedies."""
        examples = "; ".join(map(str, self.examples[:_MOST_WORDED]))
        return ": ".join(filter(None, (self.problem + self.detail, self.quote, examples))) or self.code


Note = str | Fault
"""A remark on a delivery that loaded. It is a fault if it quotes values or comes from a check."""


@frozen
class BadRow:
    """A row that is kept out of the table."""

    faults: tuple[Fault, ...]
    """One fault for each bad value. They all have the row's line."""
    row: Mapping[str, str | None] = field(default_factory=dict)
    """The row as text. It is empty for a table with private columns."""

    def without_values(self) -> "BadRow":
        return BadRow(tuple(it.without_values() for it in self.faults))

    def summary(self) -> dict[str, Any]:
        """Returns the public fields of a bad row, which tell of its first fault."""
        first = self.faults[0]
        advice = (str(it.without_values()) for it in first.remedies)
        return {
            "file": first.file,
            "line": first.line or 0,
            "column": first.column,
            "value": first.value,
            "reason": ". ".join((first.cause, *advice)),
            "row": dict(self.row),
        }


def describe(faults: Sequence[Fault]) -> str:
    """Words faults for whoever runs the loader: the first few places and causes, then each remedy once."""
    rows = [it for it in faults if it.line is not None]
    unworded = {id(it) for it in rows[_MOST_WORDED:]}
    sentences: list[str] = []
    file = None
    for fault in (it for it in faults if id(it) not in unworded):
        text = ": ".join(filter(None, (_place(fault), fault.cause.removesuffix("."))))
        if fault.file and fault.file != file:
            sentences.append(f"{fault.file}: {text}")
        elif sentences and fault.line is not None:
            sentences[-1] += f"; {text}"
        else:
            sentences.append(capitalized(text) if sentences else text)
        file = fault.file
    remedies = dict.fromkeys(str(it).removesuffix(".") for fault in faults for it in fault.remedies)
    return ". ".join((*sentences, *sorted(remedies, key=lambda it: it != _USUAL_REMEDY))) + "."


def as_remedies(remedies: Iterable[Remedy | str]) -> tuple[Remedy, ...]:
    return tuple(Remedy(it) if isinstance(it, str) else it for it in remedies if it)


def shell_word(text: str) -> str:
    """Quotes a word for a shell. Unprintable characters become escapes, as in $'a\\x0ab'."""
    if text.isprintable():
        return shlex.quote(text)
    spelled = (
        char
        if char.isprintable() and char not in "'\\!"
        else "".join(f"\\x{it:02x}" for it in os.fsencode(char))
        for char in text
    )
    return f"$'{''.join(spelled)}'"


def capitalized(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}"


def _place(fault: Fault) -> str:
    if fault.check and fault.action:
        return f"The check {fault.check} failed{_CHECK_OUTCOMES.get(fault.action, '')}"
    parts = [] if fault.line is None else [f"line {fault.line}"]
    if fault.column is not None:
        parts.append(f"column {fault.header or fault.column!r}")
    if fault.value is not None:
        parts.append(f"{'text' if fault.column is None else 'value'} {_quoted(fault.value)}")
    return ", ".join(parts)


def _quoted(value: str | None) -> str:
    """Quotes and cuts a sender's value, so that it cannot pass for the loader's words."""
    if value is None:
        return "NULL"
    return repr(value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}...")


def _as_yaml(value: object) -> str:
    """Writes a value so that it can be pasted into the config. JSON is also YAML."""
    return json.dumps(value, ensure_ascii=False)
