"""Turns the answers of the checks' query into a verdict for each delivery of a batch.

One query judges the whole batch, but each delivery gets the verdict that it would have got alone. Where that
cannot be told, such as after a refused delivery that would have added a column, the batch ends and the rest
stay queued.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from loader.config.settings.checks import Check
from loader.config.settings.tables import TableSettings
from loader.config.settings.values import BadRowLimit
from loader.model.columns import staged
from loader.model.faults import Example, Fault, Remedy
from loader.model.frozen import frozen
from loader.model.sql.quoting import string_literal
from loader.model.sql.statements import INPUT, all_of, column
from loader.model.sql.variables import masked
from loader.model.wording import counted
from loader.planning.checks.failures import action_of, failed_check, refusal, stops, unusual_volume
from loader.planning.checks.missing_records import name_prefix, record_name
from loader.planning.checks.query import EMPTY, MOST_SET_ASIDE, SET_ASIDE, Answers, CheckAnswer
from loader.state.protocol.batches import LOADED, BatchRecord, Member
from loader.state.protocol.deliveries import SetAside, verdict_for

_SKIPPED_AS_EMPTY = ("no_rows", "empty_folder")


def is_judged(member: Member) -> bool:
    """True if the checks apply to the member.

    They apply even to one that was skipped as empty, as being empty may be its fault. They do not apply to
    one that a replay loads as it was once `accepted`.
    """
    return not member.entry.accepted and (
        member.verdict == LOADED or member.verdict.code in _SKIPPED_AS_EMPTY
    )


@frozen
class JudgedMember:
    """A member with the verdict of the checks, the checks that failed and the rows set aside."""

    member: Member
    failures: tuple[Fault, ...] = ()
    rows_set_aside: Sequence[CheckAnswer] = ()


@frozen
class Judge:
    """Gives each member its verdict from the rows of the checks' query, with no I/O."""

    settings: TableSettings
    answers: Answers
    """The query's rows, mostly keyed by a check's index in the settings and a member's number."""
    commits: Mapping[str, str]
    """The last commit of each referenced table that the loader loads, from before the answers."""

    def batch(
        self, record: BatchRecord, volumes: Sequence[int], *, changes_schema: bool
    ) -> list[JudgedMember]:
        """Judges the members in order. Any that are left out of the result stay in the inbox.

        `volumes` are the row counts of the last loaded deliveries, for `volume` checks. `changes_schema` is
        true if the batch would change the table's columns. If the delivery that brought that change is
        refused, the later ones were read against columns that will not exist, so none of them may load in
        this batch.
        """
        judged: list[JudgedMember] = []
        volumes, lines, is_misread = list(volumes), 0, False
        first = next(iter(record.staged_members), None)
        for member in record.members:
            if not self._is_answered(member):
                break
            one = self._judged(member, volumes) if is_judged(member) else JudgedMember(_as_accepted(member))
            is_stopped, aside = any(stops(it) for it in one.failures), one.member.entry.set_aside
            lines += sum(len(numbers) for _, numbers in aside.lines) if aside else 0
            if (is_misread and (not is_stopped or record.habits is not None)) or lines > MOST_SET_ASIDE:
                break
            judged.append(one)
            if is_stopped and self.settings.on_reject == "pause":
                break
            # The others were read against the columns, types and habits that the first would have brought.
            is_misread |= is_stopped and (changes_schema or record.habits is not None) and member is first
            if one.member.verdict == LOADED and is_judged(member):
                volumes.append(one.member.delivered_rows)
        return judged

    def _is_answered(self, member: Member) -> bool:
        """False if the answers had no room for all the member's rows that are to be set aside."""
        checks = enumerate(self.settings.checks)
        if not any(it.on_fail == "set_aside" and (at, member.number) in self.answers for at, it in checks):
            return True
        rows = self.answers.get((SET_ASIDE, member.number), ())
        return bool(rows) and (len(rows) == rows[0].count or rows[0].count > MOST_SET_ASIDE)

    def _judged(self, member: Member, volumes: Sequence[int]) -> JudgedMember:
        entry, aside = member.entry, self.answers.get((SET_ASIDE, member.number), ())
        excess = self._why_too_many(member, aside[0].count) if aside else None
        rows = member.rows - sum(it.width for it in aside)
        failures = []
        for at, check in enumerate(self.settings.checks):
            if failure := self._failure(at, check, member, rows - member.empty_lists, volumes):
                if excess and failure.action == "set_aside":
                    failure = replace(failure, action="reject", remedies=(Remedy(excess),))
                failures.append(failure)
        if any(stops(it) for it in failures):
            awaited = dict.fromkeys(self._awaited_tables(failures))
            verdict = verdict_for(refusal(failures, awaited), entry.file)
            commits = tuple(self.commits.items()) if awaited else ()
            entry = replace(entry, awaited=commits, lacks=self._lacked_record(member) if awaited else None)
            return JudgedMember(replace(member, entry=entry, verdict=verdict), tuple(failures))
        if aside:
            entry = replace(entry, set_aside=SetAside(_lines_by_file(aside), member.rows - rows))
        remarks, bad_rows = (*failures, *member.remarks), member.bad_rows + len(aside)
        member = replace(member, entry=entry, rows=rows, bad_rows=bad_rows, remarks=remarks)
        return JudgedMember(member, tuple(failures), aside)

    def _failure(
        self, at: int, check: Check, member: Member, rows: int, volumes: Sequence[int]
    ) -> Fault | None:
        failed = partial(failed_check, check.name, action_of(check, force=member.entry.force))
        found = self.answers.get((at, member.number), ())
        if check.volume:
            unusual = unusual_volume(check.volume, rows, volumes)
            return failed(*unusual) if unusual else None
        if check.delivery:
            whole = next(iter(found or self.answers.get((at, EMPTY), ())), None)
            if whole and whole.detail:
                return None
            return failed(f"its condition is not TRUE of the {counted(whole.count if whole else 0, 'row')}")
        if not found:
            return None
        count, examples = found[0].count, tuple(self._example(check, member, it) for it in found)
        if check.unique:
            return failed(f"{count:,} {'value repeats' if count == 1 else 'values repeat'}", "", examples)
        if check.references:
            problem = f"for {counted(count, 'row')}, no record matches"
            return failed(problem, f" in {check.references.table}", examples)
        return failed(f"its condition is FALSE for {counted(count, 'row')}", "", examples)

    def _example(self, check: Check, member: Member, answer: CheckAnswer) -> Example:
        return Example(
            lines=() if answer.line is None else (answer.line,),
            values={name: it and masked(it, self.settings.variables) for name, it in answer.values.items()},
            file=None if answer.file == member.entry.file.name else answer.file,
            times=answer.detail if check.unique else 1,
        )

    def _why_too_many(self, member: Member, count: int) -> str | None:
        """Says why this many rows cannot be set aside, or returns None if they can.

        `max_bad_rows` counts them with the reader's bad rows, unless it is 0, which would allow none.
        """
        limit, bad = self.settings.max_bad_rows, member.bad_rows + count
        if count > MOST_SET_ASIDE:
            return f"At most {MOST_SET_ASIDE:,} rows of a delivery can be set aside"
        total = member.delivered_rows + member.bad_rows
        if limit != BadRowLimit() and bad > limit.of(total):
            return f"That makes {bad:,} of {total:,} rows bad, which is more than max_bad_rows allows"
        return None

    def _awaited_tables(self, failures: Sequence[Fault]) -> Iterator[str]:
        """Names the tables whose commits could mend the delivery, if nothing else stops it."""
        tables = {it.name: it.references.table for it in self.settings.checks if it.references}
        stopping = [it for it in failures if stops(it)]
        if all(it.action == "hold" and it.check in tables for it in stopping):
            named = (tables[it.check or ""] for it in stopping)
            yield from (table for table in named if table in self.commits)

    def _lacked_record(self, member: Member) -> str | None:
        """Returns a hash of one missing key that holds the delivery, or None if values are private."""
        for at, check in enumerate(self.settings.checks):
            if check.references and check.on_fail == "hold" and check.references.table in self.commits:
                for answer in self.answers.get((at, member.number), ()):
                    if key := [it for it in answer.values.values() if it is not None]:
                        return record_name(name_prefix(self.settings, check), key)
        return None


def staged_rows_to_take(before: BatchRecord, after: Sequence[Member]) -> str | None:
    """Returns the SQL condition that picks the staged rows to load, or None if all are loaded.

    `before` is the record as it was staged, and `after` are its members once judged. The condition leaves out
    the deliveries that checks stopped, and the lines that they set aside.
    """
    loaded = [member for member in after if member.verdict == LOADED]
    delivery, file, line = (column(INPUT, it.name) for it in (staged.DELIVERY, staged.FILE, staged.LINE))
    conditions = []
    if before.rows_to_take or len(loaded) < len(before.staged_members):
        conditions.append(f"{delivery} IN ({', '.join(str(member.number) for member in loaded)})")
    # Each file with lines to leave out gets a number, and "2:17" stands for line 17 of file 2.
    arms: list[str] = []
    places: list[str] = []
    for member in loaded:
        for name, lines in member.entry.set_aside.lines if member.entry.set_aside else ():
            places += (f"{len(arms)}:{number}" for number in lines)
            arms.append(
                f"WHEN {delivery} = {member.number} AND {file} = {string_literal(name)} THEN '{len(arms)}:'"
            )
    if arms:
        place = f"CONCAT(CASE {' '.join(arms)} ELSE '' END, CAST({line} AS STRING))"
        listed = f"SELECT _loader_place FROM UNNEST(SPLIT('{','.join(places)}', ',')) AS _loader_place"
        conditions.append(f"{place} NOT IN ({listed})")
    return all_of(conditions) if conditions else None


def _as_accepted(member: Member) -> Member:
    """Takes off the rows that were set aside when the delivery was loaded, which a replay leaves out."""
    aside = member.entry.set_aside
    return replace(member, rows=member.rows - aside.rows) if aside and member.verdict == LOADED else member


def _lines_by_file(rows: Sequence[CheckAnswer]) -> tuple[tuple[str, tuple[int, ...]], ...]:
    lines = defaultdict(list)
    for row in rows:
        assert row.file is not None and row.line is not None  # Only a load job loses them.
        lines[row.file].append(row.line)
    return tuple((file, tuple(numbers)) for file, numbers in lines.items())
