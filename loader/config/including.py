"""Finds and parses the further files of tables that the config's `include` setting names."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import PurePath

from loader.config.document import Parser
from loader.config.draft import DraftSettings
from loader.config.files import Unreadable, beside, read_text
from loader.config.settings.faults import shown
from loader.config.settings.nodes import Line, Node, find
from loader.config.settings.top import Config
from loader.config.table_rules import Surroundings
from loader.model.patterns.object_names import parse_pattern
from loader.runtime.threads import Threads

MAX_FILES = 1000
MAX_CHARACTERS = 8 * 1024**2
MAX_LISTED = 20_000
_DOWNLOADS = 16


def included_documents(top: DraftSettings[Config], around: Surroundings, parser: Parser) -> Iterator[Node]:
    """Yields the included files by pattern and then by name. One that cannot be read becomes a fault."""
    files = _files(top, around)
    if len(files) > MAX_FILES:
        top.fault("include", f"include takes {len(files):,} files, more than the limit of {MAX_FILES:,}")
        return

    def text_of(location: str) -> str | Unreadable:
        try:
            return read_text(location, around.read)
        except Unreadable as error:
            return error

    characters = 0
    # One after the other, hundreds of downloads would add seconds to each cold start.
    with closing(Threads(_DOWNLOADS).map(text_of, files)) as texts:
        for (location, line), text in zip(files.items(), texts, strict=True):
            if isinstance(text, Unreadable):
                top.faults.add(line, f"include: {text.at(location)}")
                continue
            if (characters := characters + len(text)) > MAX_CHARACTERS:
                limit = f"{MAX_CHARACTERS // 1024**2} MiB"
                top.faults.add(line, f"include: with {location}, the files pass the limit of {limit} in all")
                return
            with top.faults.gathering():
                yield parser.parse(text, location)
            if parser.is_over_limit:
                return


def _files(top: DraftSettings[Config], around: Surroundings) -> dict[str, Line]:
    """Returns each file's location, with the line of the first pattern that takes it."""
    files: dict[str, Line] = {}
    for index, pattern in enumerate(top.settings.include):
        line = find(top.node, "include", index)[1].line
        try:
            for name in _matching(pattern, around):
                if name != PurePath(around.location).name:
                    files.setdefault(beside(around.location, name), line)
        except ValueError as error:
            top.faults.add(line, f"include: {shown(pattern)} {error}")
    return files


def _matching(pattern: str, around: Surroundings) -> list[str]:
    """Returns the names that the pattern matches, or raises ValueError if there are none or too many."""
    if "*" not in pattern:
        return [pattern]
    listed = list(islice(around.find(around.location, pattern), MAX_LISTED + 1))
    if len(listed) > MAX_LISTED:
        raise ValueError(f"looks through over {MAX_LISTED:,} files. Keep the tables in a folder of their own")
    # Among data files, a wildcard passes over names that start with _. Here it takes them, as a shell's does.
    parsed = parse_pattern(pattern.replace("_", "\0"))
    names = sorted(name for name in listed if parsed.match(name.replace("_", "\0")) is not None)
    if not names:
        raise ValueError(f"matches no file. It starts in the folder of {around.location}")
    return names
