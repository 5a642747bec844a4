"""Sorts the members of a sample archive into tables for `loader init`, each with its `read.members`."""

import re
from collections.abc import Callable
from contextlib import closing
from functools import cache
from typing import BinaryIO, NamedTuple

from loader.cli.init.guessed_patterns import literal
from loader.model.errors import DeliveryError
from loader.model.patterns.object_names import parse_pattern
from loader.model.values import SourceFile
from loader.planning.schema.inputs import ReadRequest
from loader.reading.archives.archive import Archive, NoArchive
from loader.reading.archives.likeness import member_columns

_DOCUMENTATION = re.compile(r"(^|/)(readme|licen[sc]e|notice|changelog)[^/]*$|\.md$", re.IGNORECASE)
_NUMBER = re.compile(r"\d([\d_.-]*\d)?")


class MemberPatterns(NamedTuple):
    patterns: list[str]
    left_out: list[str]
    """The names of members that hold no table."""


def guess_members(
    open_file: Callable[[], BinaryIO], file: SourceFile, request: ReadRequest
) -> MemberPatterns | None:
    """Returns a pattern for each table in an archive, or None if the file needs no `read.members`."""
    try:
        archive = Archive(open_file, file, request.settings)
    except (NoArchive, DeliveryError):  # Reading it as a sample will say what is wrong.
        return None
    columns: dict[str, frozenset[str] | None] = {}
    left_out = []
    with closing(archive.open_members()) as members:
        for it in members:
            if _DOCUMENTATION.search(it.member.path):
                left_out.append(it.member.path)
                continue
            try:
                if found := member_columns(it, request):
                    columns[it.member.path] = found
            except DeliveryError as error:
                if error.code == "unsupported_format":
                    left_out.append(it.member.path)
                else:  # It may well be a table, which needs a setting.
                    columns[it.member.path] = None
    if not columns or (len(set(columns.values())) == 1 and None not in columns.values() and not left_out):
        return None

    @cache
    def matches_if_one_table(pattern: str) -> frozenset[str]:
        parsed = parse_pattern(pattern)
        taken = [it for it in (*columns, *left_out) if parsed.match(it) is not None]
        is_one_table = all(it in columns and columns[it] == columns[taken[0]] for it in taken)
        return frozenset(taken if is_one_table else ())

    def pattern_for(path: str) -> str:
        fitting = (it for it in _wide_patterns(path) if path in matches_if_one_table(it))
        return max(fitting, key=lambda it: len(matches_if_one_table(it)), default=literal(path))

    patterns = dict.fromkeys(map(pattern_for, columns))
    return MemberPatterns(list(patterns), [*left_out, *(it.path for it in archive.hidden)])


def _wide_patterns(path: str) -> tuple[str, ...]:
    """Returns wildcard patterns, the preferred first: `a/sales_1.csv` gives `**/sales*.csv`, and so on.

    A later archive's members may have other names, and a member that matches no pattern is ignored.
    """
    stem, dot, extension = path.rpartition("/")[2].partition(".")
    series = _NUMBER.sub("*", stem).rstrip("_- *")
    return (
        "**/" + literal(f"{series}*{dot}{extension}"),
        literal(_NUMBER.sub("*", path)),
        "**/" + literal(f"*{dot}{extension}"),
    )
