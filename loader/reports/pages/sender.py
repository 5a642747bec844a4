"""Gathers the "letter": the page that tells whoever sent a file what became of it, and what to correct.

The page goes to an outsider, so it shows only a fault's place, value and `problem`. The fault's detail and
remedies are for whoever runs the loader, and may name settings, commands and other people's files.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from loader.config.settings.tables import TableSettings
from loader.intake.places import Place
from loader.loading.destination import UNCONFIGURED
from loader.model.faults import BadRow, Fault, capitalized
from loader.model.frozen import frozen
from loader.model.patterns.object_names import parent_folder
from loader.model.sql.references import names, substitute
from loader.model.sql.variables import masked
from loader.model.values import SourceFile
from loader.reports.inputs import ReportInputs
from loader.reports.pages.explanations import (
    EXPLANATIONS,
    IN_ANOTHER_FILE,
    NOT_NEEDED,
    OUR_FAULT,
    SET_ASIDE,
    WARNING,
    Explanation,
)
from loader.reports.status.files import Story

MOST_LINES = 500
_MOST_LINES_OF_A_FOLDER = 100_000
"""This many of a folder's bad rows are searched for those of one file."""
_WORST_FIRST = ("rejected", "held", "waiting", "pending", "loaded", "undone", "skipped")


@frozen
class ListedLine:
    """One row of the letter's table of faulty lines."""

    file: str | None
    """The file or archive member that has the line, or None if that is the file the letter is about."""
    number: int | None
    values: tuple[tuple[str | None, str | None], ...]
    """Pairs of header and value. A line that could not be split has no header. A hidden value is None."""
    problem: str


class ExplainedFault(NamedTuple):
    explanation: Explanation
    details: tuple[str, ...] = ()


@frozen
class Letter:
    """All that the page for a file's sender shows."""

    name: str
    is_marker: bool
    made: datetime
    upload: SourceFile | None
    state: str
    """The worst state among the tables that take the file."""
    code: str | None
    is_partly_loaded: bool
    note: str | None
    """Why the file was skipped or undone, in words for the sender."""
    finished: datetime | None
    rows: int | None
    findings: list[ExplainedFault]
    lines: list[ListedLine]
    bad_rows: int


def letter_for(inputs: ReportInputs, place: Place) -> Letter:
    stories = sorted(inputs.files.stories_of(place), key=lambda it: _WORST_FIRST.index(it.state))
    outcomes = [_TableOutcome(inputs, place, story) for story in stories]
    worst, receipt = stories[0], stories[0].receipt
    uploads = (
        [it for it in (receipt.entry.file, *receipt.entry.files) if it.name == place.name] if receipt else []
    )
    lines = dict.fromkeys(line for it in outcomes for line in it.lines())
    has_one_row_count = (
        len({it.receipt and it.receipt.entry.parts for it in stories}) == 1 and not outcomes[0].is_one_of_many
    )
    return Letter(
        name=place.name,
        is_marker=any(it.delivery == place and it.receipt and it.receipt.entry.parts for it in stories),
        made=inputs.time.now(),
        upload=uploads[0] if uploads else inputs.files.landing.live(place.bucket, place.name),
        state="rejected" if worst.code == "no_table" else worst.state,
        code=worst.code,
        is_partly_loaded=worst.state != "loaded" and any(it.state == "loaded" for it in stories),
        note=None if worst.state == "held" else NOT_NEEDED.get(worst.code or ""),
        finished=receipt.finished if receipt else None,
        rows=receipt.rows if receipt and has_one_row_count and worst.state == "loaded" else None,
        findings=_without_repeats(finding for it in outcomes for finding in it.findings()),
        lines=sorted(lines, key=lambda it: (it.file or "", it.number or 0))[:MOST_LINES],
        bad_rows=max(it.bad_row_count for it in outcomes),
    )


def _without_repeats(findings: Iterable[ExplainedFault]) -> list[ExplainedFault]:
    """Joins the findings that several tables have in common."""
    details: dict[Explanation, tuple[str, ...]] = {}
    for explanation, more in findings:
        details[explanation] = tuple(dict.fromkeys((*details.get(explanation, ()), *more)))
    return [ExplainedFault(*it) for it in details.items()]


class _TableOutcome:
    """Works out what to tell the sender about one of the tables that take the file.

    A folder is delivered as a whole. The letter for its marker covers all its files, while the letter for one
    of those files covers only that file's own faults.
    """

    def __init__(self, inputs: ReportInputs, place: Place, story: Story) -> None:
        self._inputs, self._name, self._story = inputs, place.name, story
        self._receipt = story.receipt if story.state not in ("skipped", "undone") else None
        self._faults = [self._with_short_name(it) for it in self._receipt.faults] if self._receipt else []
        self._checks = [it for it in self._faults if it.check]
        self._folder = parent_folder(place.name)
        self._is_in_folder = story.delivery != place
        self.is_one_of_many = self._is_in_folder and not (
            story.receipt and len(story.receipt.entry.files) == 1
        )
        """True if the file was delivered together with the other files of its folder."""

    def findings(self) -> Iterator[ExplainedFault]:
        story, code = self._story, self._story.code or ""
        if story.state == "loaded":
            if self.bad_row_count:
                yield ExplainedFault(
                    SET_ASIDE, self._check_details(it for it in self._checks if it.action == "set_aside")
                )
            if details := self._check_details(it for it in self._checks if it.action != "set_aside"):
                yield ExplainedFault(WARNING, details)
        elif self._receipt:
            is_folder = self._receipt.entry.parts is not None
            for explanation, details in self._refusals():
                yield ExplainedFault(explanation.for_folder() if is_folder else explanation, details)
        elif code in ("no_table", "no_marker"):
            yield ExplainedFault(EXPLANATIONS[code])
        elif story.awaited:
            yield ExplainedFault(
                EXPLANATIONS[code], () if self._is_in_folder else (_sentence(story.awaited.problem),)
            )

    def lines(self) -> list[ListedLine]:
        is_stopped = self._story.state != "loaded"
        faults = [it for it in self._faults if (is_stopped or it.check) and it.action != "set_aside"]
        if self._bad_rows:  # The stored bad rows say more than the receipt does, until they expire.
            faults = [it for it in faults if it.code != "bad_rows"]
        rows = (line for row in self._bad_rows for line in _lines_of_row(row))
        others = (line for it in faults if _is_for_sender(it) for line in _lines_of_fault(it))
        return list(self._lines_of_this_file((*rows, *others)))

    @property
    def bad_row_count(self) -> int:
        if self._receipt and not self.is_one_of_many:
            return self._receipt.bad_rows
        return sum(self._is_in_this_file(row.faults[0]) for row in self._bad_rows)

    def _refusals(self) -> Iterator[ExplainedFault]:
        """Explains why the delivery was rejected or held, as far as this file is the cause."""
        if self._checks:
            yield ExplainedFault(EXPLANATIONS["check_failed"], self._check_details(self._checks))
            return
        own = [it for it in self._faults if self._is_in_this_file(it)]
        if self._story.code == "bad_rows" and self.is_one_of_many:
            yield ExplainedFault(EXPLANATIONS["bad_rows"] if self.bad_row_count else IN_ANOTHER_FILE)
        elif not own and self._is_in_folder and all(it.file for it in self._faults):
            yield ExplainedFault(IN_ANOTHER_FILE)
        elif not own:
            yield ExplainedFault(EXPLANATIONS.get(self._story.code or "", OUR_FAULT))
        for fault in own:
            is_told = _is_for_sender(fault) and fault.problem and fault.line is None and fault.column is None
            is_inner = fault.file not in (None, self._name)
            problem = f"in {fault.file}, {fault.problem}" if is_inner else fault.problem
            yield ExplainedFault(
                EXPLANATIONS.get(fault.code, OUR_FAULT), (_sentence(problem),) if is_told else ()
            )

    def _with_short_name(self, fault: Fault) -> Fault:
        """Names the file without its bucket, and not at all if it is the whole delivery."""
        name = (fault.file or "").removeprefix(f"gs://{self._story.delivery.bucket}/")
        return replace(fault, file=None if name in ("", self._story.delivery.name) else name)

    def _is_in_this_file(self, fault: Fault) -> bool:
        """True if the fault is in the file that the letter is about, or in a member of it."""
        if fault.file is None:
            return not self.is_one_of_many
        return not self._is_in_folder or f"{fault.file}/".startswith(f"{self._name}/")

    def _check_details(self, failures: Iterable[Fault]) -> tuple[str, ...]:
        """Describes each failed check by its name, its rule and what it found."""
        assert self._receipt and self._story.table
        parts = self._receipt.entry.parts
        of = ", of its whole delivery" if self.is_one_of_many else ""
        if parts and len(parts) == 1 and not self._is_in_folder:
            of = f", of {parts[0].name.removeprefix(self._folder)}"
        settings = self._inputs.catalog.router.settings_of(self._story.table) or UNCONFIGURED
        described = (
            (f"The check “{it.check}”{of}.", _rule(settings, it), _sentence(it.problem)) for it in failures
        )
        return tuple(" ".join(filter(None, sentences)) for sentences in described)

    @cached_property
    def _bad_rows(self) -> list[BadRow]:
        keys = self._receipt.bad_row_keys if self._receipt else ()
        most = _MOST_LINES_OF_A_FOLDER if self.is_one_of_many else MOST_LINES
        rows = self._inputs.files.bad_rows_of(self._story.table, keys, most)
        return [replace(row, faults=tuple(map(self._with_short_name, row.faults))) for row in rows]

    def _lines_of_this_file(self, lines: Iterable[ListedLine]) -> Iterator[ListedLine]:
        """Drops the lines of the folder's other files, and shortens the file names of the rest."""
        for line in lines:
            if line.file == self._name or (line.file is None and not self.is_one_of_many):
                yield replace(line, file=None)
            elif line.file is None:
                continue
            elif line.file.startswith(f"{self._name}/"):
                yield replace(line, file=line.file.removeprefix(f"{self._name}/"))
            elif not self._is_in_folder:
                yield replace(line, file=line.file.removeprefix(self._folder))


def _is_for_sender(fault: Fault) -> bool:
    return bool(fault.check) or EXPLANATIONS.get(fault.code, OUR_FAULT).shows_problems


def _sentence(problem: str) -> str:
    return problem and f"{capitalized(problem)}."


def _problem(fault: Fault) -> str:
    return f"It fails the check “{fault.check}”" if fault.check else capitalized(fault.problem or "it is bad")


def _lines_of_row(row: BadRow) -> Iterator[ListedLine]:
    for fault in row.faults:
        if fault.check:
            values = tuple((column, value or "") for column, value in row.row.items())
            yield ListedLine(fault.file, fault.line, values, _problem(fault))
        else:
            # Unless the row's values are hidden, a fault without one is about an empty cell.
            yield from _lines_of_fault(replace(fault, value=fault.value or "") if row.row else fault)


def _lines_of_fault(fault: Fault) -> Iterator[ListedLine]:
    for example in fault.examples:
        values = tuple((column, value or "") for column, value in example.values.items())
        for number in example.lines or (None,):
            yield ListedLine(example.file or fault.file, number, values, _problem(fault))
    if not fault.examples and (fault.line is not None or fault.column is not None):
        has_value = fault.column is not None or fault.code == "bad_rows"
        cell = ((fault.header or fault.column, fault.value),) if has_value else ()
        yield ListedLine(fault.file, fault.line, cell, _problem(fault))


def _rule(settings: TableSettings, failure: Fault) -> str:
    """Spells out a check's condition, if it reads nothing but the file and holds no variable."""
    text = next((it.condition for it in settings.checks if it.name == failure.check), None) or ""
    if not text or "SELECT" in map(str.upper, names(text)) or masked(text, settings.variables) != text:
        return ""
    return f"The rule is: {' '.join(substitute(text, lambda it: it.column or '').split())}."
