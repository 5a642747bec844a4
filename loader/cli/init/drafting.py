"""Sorts the sample files of `loader init` into tables, and works out each table's settings.

A draft sets only what its samples need in order to load. Any other guess, such as a key, could drop a row or
change a value of a later file, so it is kept apart and written as a comment.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, count

from loader.cli.init.guessed_children import ChildTable, guess_children
from loader.cli.init.guessed_patterns import PatternGuess, as_name, guess_pattern, literal
from loader.cli.init.sample_sources import (
    SampleSource,
    column_keys,
    joint_columns,
    read_source,
    sources_in,
    with_shared_locale,
)
from loader.cli.init.samples import Sample, common_settings, disputed_types, key_candidates, likely_renames
from loader.config.between_tables import MOST_IN_GROUP
from loader.intake.places import Place
from loader.model.columns.names import match_key
from loader.model.faults import Fault
from loader.model.frozen import frozen
from loader.model.patterns.object_names import parent_folder, parse_pattern
from loader.model.ports import Sources
from loader.model.values import Field
from loader.model.wording import listed
from loader.planning.schema.inputs import InputColumn, ReadReport
from loader.planning.schema.private_twins import is_twin
from loader.planning.schema.request import combine_reports

MARKER = "_SUCCESS"
_MOST_CHILDREN = 5


@frozen
class TableDraft:
    """One table of a new config."""

    name: str
    samples: tuple[Place, ...]
    patterns: tuple[str, ...]
    wait_for: str | None
    path_columns: tuple[str, ...]
    read: dict[str, str]
    """The `read` settings without which a sample would not load."""
    detected: dict[str, str]
    """The other `read` settings that the samples show, which the loader detects in each file."""
    proposed: Mapping[str, object]
    """`read` settings that would change what counts as a row, such as `root`. The user decides on them."""
    columns: tuple[InputColumn, ...]
    declared: dict[str, Field]
    """The types to declare, by column: text, and types on which samples differ. The rest are inferred."""
    unlisted: dict[str, str]
    """Columns to comment out, each with its lookalike, as in {"ssn_no": "ssn"}. See `_similarly_named`."""
    likely_key: tuple[str, ...]
    remarks: tuple[str, ...]
    filled: tuple[str, ...]
    """The columns that have a value in every row of the samples."""
    row_counts: tuple[int, ...]
    children: tuple[ChildTable, ...]
    """The lists inside the table's rows that could be tables of their own."""
    group: str | None = None
    """The `group` setting, for tables that are filled from the same archives."""

    @property
    def is_dated(self) -> bool:
        """True if every pattern captures a date. With a marker, only a folder's date counts."""
        return all("{day}" in (it.rpartition("/")[0] if self.wait_for else it) for it in self.patterns)


@dataclass
class _SampleGroup:
    """The samples of one table. The three lists have an item for each sample."""

    guesses: list[PatternGuess] = field(default_factory=list)
    sources: list[SampleSource] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)

    @property
    def places(self) -> list[Place]:
        return [source.place for source in self.sources]

    def accepts(self, guess: PatternGuess, source: SampleSource, sample: Sample) -> bool:
        """True if the sample is in the group's folder, and has a like name or the same columns."""
        if guess.folder != self.guesses[0].folder or source.members != self.sources[0].members:
            return False
        has_same_stem = any(it.stem == guess.stem for it in self.guesses)
        return has_same_stem or bool((names := _column_set(sample)) and names == _column_set(self.samples[0]))


def _column_set(sample: Sample) -> set[str]:
    """Returns the sample's column names, as read with its proposed settings if it has any."""
    return column_keys(sample.as_proposed or sample)


def draft_tables(
    sources: Sources,
    places: list[Place],
    existing_tables: Collection[str] = (),
    existing_files: Collection[str] = (),
) -> list[TableDraft]:
    """Drafts tables for the samples, avoiding the table names and file names that the config has already."""
    groups: list[_SampleGroup] = []
    for source in (it for place in places for it in sources_in(sources, place)):
        guess, sample = guess_pattern(source.place.name), read_source(sources, source, {})
        group = next((it for it in groups if it.accepts(guess, source, sample)), None)
        if group is None:
            groups.append(group := _SampleGroup())
        group.guesses.append(guess)
        group.sources.append(source)
        group.samples.append(sample)
    drafts, used = [], {name.lower() for name in existing_tables}
    for group in groups:
        # The tables of one archive share their files.
        others = [it for it in groups if it is not group and it.places != group.places]
        draft = _draft(sources, group, others, existing_files)
        names = chain([draft.name], map(f"{draft.name}_{{}}".format, count(2)))
        used.add(name := next(it for it in names if it not in used))
        drafts.append(replace(draft, name=name))
    return [replace(draft, group=_group_name(draft, drafts)) for draft in drafts]


def group_named_after(table: str) -> str:
    return table.replace(".", "_")[-60:]


def _group_name(draft: TableDraft, drafts: list[TableDraft]) -> str | None:
    """Returns the `group` setting for tables that share an archive, made from the first table's name."""
    sharing = [it for it in drafts if not set(it.samples).isdisjoint(draft.samples)]
    return group_named_after(sharing[0].name) if 1 < len(sharing) <= MOST_IN_GROUP else None


def _draft(
    sources: Sources, group: _SampleGroup, others: list[_SampleGroup], existing_files: Collection[str]
) -> TableDraft:
    guess, first = group.guesses[0], group.places[0]
    samples, locale = with_shared_locale(sources, group.sources, group.samples)
    reports = [sample.report for sample in samples]
    report, columns = combine_reports(reports), joint_columns(sources, group.sources, samples[0], locale)
    neighbours = (*(it.guesses[0] for it in others), *map(guess_pattern, existing_files))
    has_own_folder = bool(guess.folder_name) and all(it.folder != guess.folder for it in neighbours)
    table = as_name(guess.folder_name if has_own_folder else guess.stem, as_name(first.bucket, "files"))
    detected, read = common_settings([it.detected for it in reports]), dict(locale)
    if detected.get("header") == "false":
        read["header"] = "false"
    if members := group.sources[0].members:
        read["members"] = members
        table = as_name(members.rpartition("/")[2].partition(".")[0].replace("*", ""), table)
    # If a document's list of rows is empty, another list may be mistaken for it. So the most rows decide.
    proposed = max(samples, key=lambda it: it.as_proposed.report.rows if it.as_proposed else -1).proposed
    foreign = [place.name for it in others for place in it.places if place not in group.places]
    patterns = _patterns(group, has_own_folder, [*foreign, *existing_files])
    remarks = [*map(str, report.notes), *_remarks(group, samples, read, proposed)]
    if not any("*" in pattern or "{" in pattern for pattern in patterns):
        remarks.append("`files` accepts only the samples, as a wildcard would take another table's too.")
    names = [column.field.name for column in columns]
    path_columns = tuple(it for it in guess.path_columns if match_key(it) not in map(match_key, names))
    key = _likely_key(table, names, samples, is_feed="preset" in proposed)
    # Two tenants may send the same id, so their path columns are part of the key. A day is not.
    tenants = [it for it in path_columns if f"{it}={{day}}" not in guess.folder]
    texts = [it.field for it in columns if it.typing != "unseen" and it.field.type == "STRING"]
    if unclear := _unclear_texts(texts, report):
        remarks.append(f"Settle {listed(unclear)} first, or declare STRING. Until then, a file may stop.")
    texts = [] if proposed else [it for it in texts if it.name not in unclear]
    disputed = disputed_types(samples, (it.field for it in columns))
    markers = {(it.bucket, parent_folder(it.name) + MARKER) for it in group.places}
    children = () if "preset" in proposed else guess_children(table, columns, needs_key=bool(proposed))
    if children:
        lists = ", ".join(repr(child.unnest) for child in children[:_MOST_CHILDREN])
        remarks.append(f"For a table with a row for each element of {lists}, see the comment below it.")
    if further := [repr(child.unnest) for child in children[_MOST_CHILDREN:]]:
        remarks.append(f"A table for {listed(further, 10)} can be written in the same way.")
    return TableDraft(
        name=f"{as_name(first.bucket, 'raw')}.{table}",
        samples=tuple(group.places),
        patterns=patterns,
        wait_for=MARKER if all(sources.stat(*marker) for marker in markers) else None,
        path_columns=path_columns,
        read=read,
        # Setting `root` would make the loader ignore the other keys of later documents.
        detected={name: value for name, value in detected.items() if name not in (*read, "root")},
        proposed=proposed,
        columns=columns,
        declared={it.name: it for it in (*texts, *disputed)},
        unlisted={} if "header" in read else _similarly_named(names, reports, {it.name for it in disputed}),
        likely_key=(*tenants, *key) if key else (),
        filled=_always_filled(columns, reports),
        children=children[:_MOST_CHILDREN],
        row_counts=tuple(it.rows for it in reports),
        remarks=tuple(dict.fromkeys(remarks)),
    )


def _unclear_texts(texts: list[Field], report: ReadReport) -> list[str]:
    """Names the columns of text that a remark says how to read as dates or numbers.

    Declaring one of those as STRING would keep the remark's advice from working.
    """
    advised = {it.column for it in report.notes if isinstance(it, Fault) and it.remedies}
    return [it.name for it in texts if it.name in advised]


def _likely_key(table: str, names: list[str], samples: list[Sample], *, is_feed: bool) -> list[str]:
    """Returns the one column that is most likely the key, or none."""
    reread = [sample.as_proposed for sample in samples if sample.as_proposed]
    if is_feed:  # A feed of changes repeats its key, so only the column's name can tell.
        return key_candidates(table, reread[0].report.order)[:1]
    if reread or not any(sample.report.rows for sample in samples):
        return []
    return key_candidates(table, (it for it in names if all(it in one.unique for one in samples)))[:1]


def _always_filled(columns: tuple[InputColumn, ...], reports: list[ReadReport]) -> tuple[str, ...]:
    report = combine_reports(reports)
    names = (it.field.name for it in columns if it.field.mode != "REPEATED")
    everywhere = (name for name in names if all(name in it.order for it in reports))
    return tuple(name for name in everywhere if name not in (*report.nulls, *report.missing))


def _similarly_named(names: list[str], reports: list[ReadReport], needed: Collection[str]) -> dict[str, str]:
    """Finds the columns that are named like another, such as `ssn_no` beside `ssn`.

    If the user later excludes `ssn`, the loader holds a file with `ssn_no`, in case that is the same private
    data. Listing `ssn_no` under `columns` would turn that guard off, so a draft does not.
    """
    everywhere = [name for name in names if all(name in it.order for it in reports)]
    found = ((it, other) for it in names for other in everywhere if it != other and is_twin(it, other))
    return {name: other for name, other in found if name not in needed}


def _remarks(
    group: _SampleGroup, samples: list[Sample], read: dict[str, str], proposed: Mapping[str, object]
) -> Iterator[str]:
    if bad_rows := sum(sample.report.bad_rows for sample in samples):
        yield f"{bad_rows:,} of the samples' rows are bad. `loader plan FILE` shows why."
    if failure := next((sample.failure for sample in samples if sample.failure), None):
        yield f"A sample does not load until you add a setting. {failure}"
    if "header" in read:
        yield "The samples seem to have no header. Give the columns their names, in this order."
    if root := proposed.get("root"):
        yield f"If the rows are the list in {root!r}, and its document's other keys may go, set `read.root`."
    if preset := proposed.get("preset"):
        yield (
            f"The samples look like a {preset} feed, and each change is stored as it came. "
            "To apply the changes, set `mode`, `key` and `read.preset` before the first run."
        )
    for name, later in likely_renames(samples).items():
        yield (
            f"{name} may have been renamed. If so, put `{name}: {{aliases: [{', '.join(later)}]}}` "
            "in place of those columns' lines. As it is, each keeps its own values."
        )
    if left_out := [name for source in group.sources for name in source.left_out]:
        yield f"No table accepts these members: {listed([repr(it) for it in dict.fromkeys(left_out)], 10)}."


def _patterns(group: _SampleGroup, has_own_folder: bool, foreign: list[str]) -> tuple[str, ...]:
    """Returns, for each sample, the widest pattern that matches it and no sample of another table."""
    all_dated = all(guess.dated for guess in group.guesses)
    patterns = []
    for guess, place in zip(group.guesses, group.places, strict=True):
        base, stem = place.name.rpartition("/")[2], literal(guess.stem).rstrip("*")
        choices = [
            guess.dated if all_dated else None,
            f"*{guess.extension}" if has_own_folder else None,
            f"{stem}*{guess.extension}",
            literal(base),
        ]
        fitting = (
            guess.folder + it
            for it in choices
            if it and _matches_only(guess.folder + it, place.name, foreign)
        )
        patterns.append(next(fitting, literal(place.name)))
    return tuple(dict.fromkeys(patterns))


def _matches_only(text: str, name: str, foreign: list[str]) -> bool:
    try:
        pattern = parse_pattern(text)
    except ValueError:
        return False
    return pattern.match(name) is not None and all(pattern.match(other) is None for other in foreign)
