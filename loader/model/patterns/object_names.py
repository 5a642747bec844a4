"""Parses the patterns of the setting `files`, and matches object names against them.

A `*` stays within a folder, `**` crosses folders, and `{name}` captures text. So `{region}/**/*.csv` matches
eu/2025/a.csv, and captures `eu` as `region`. No wildcard takes a name that starts with `.` or `_`.

Matching remembers its dead ends. A regular expression would not, and one long name could stall it for hours.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise

from loader.model.frozen import frozen
from loader.model.patterns.moments import format_shape
from loader.model.patterns.templates import Capture, parse_template

MAX_NAME_BYTES = 1024
MAX_WILDCARDS = 16
_LONGEST_TIME = 64
_HIDDEN = (".", "_")
_HIDDEN_FOLDER = re.compile(r"/[._]")


class Wildcard(Enum):
    NAME = "*"
    ANYTHING = "**"
    FOLDERS = "**/"


Token = str | Capture | Wildcard


class Pattern:
    """A parsed pattern, as a sequence of literal texts, captures and wildcards."""

    def __init__(self, tokens: tuple[Token, ...]) -> None:
        self.tokens = tokens
        self.captures = {token.name: token for token in tokens if isinstance(token, Capture)}
        self.prefix = tokens[0] if tokens and isinstance(tokens[0], str) else ""
        self.folder = parent_folder(self.prefix)
        self.suffix = tokens[-1] if tokens and isinstance(tokens[-1], str) else ""
        uses = Counter(token.name for token in tokens if isinstance(token, Capture))
        self._repeated = [name for name, count in uses.items() if count > 1]

    def match(self, name: str) -> dict[str, str] | None:
        """Returns the captures, if the name matches. Earlier wildcards take as much as they can."""
        if not (name.startswith(self.prefix) and name.endswith(self.suffix)):
            return None
        return self._match(name, 0, 0, {}, {})

    def _match(
        self, name: str, index: int, start: int, captured: dict[str, str], tried: dict[object, int]
    ) -> dict[str, str] | None:
        """Matches the tokens from `index` on against the name from `start` on.

        `tried` has, for each wildcard and the farthest that it can reach, the nearest end that failed.
        """
        if index == len(self.tokens):
            return captured if start == len(name) else None
        token = self.tokens[index]
        if isinstance(token, Capture) and token.name in captured:
            token = captured[token.name]
        if isinstance(token, str):
            fits = name.startswith(token, start)
            return self._match(name, index + 1, start + len(token), captured, tried) if fits else None
        nearest, farthest = start + isinstance(token, Capture), _reach(token, name, start)
        start_matters = isinstance(token, Capture) and (token.format or token.name in self._repeated)
        state = (index, farthest, start if start_matters else None, *map(captured.get, self._repeated))
        farthest = tried.get(state, farthest + 1) - 1
        tried[state] = min(nearest, farthest + 1)
        following = self.tokens[index + 1] if index + 1 < len(self.tokens) else None
        for end in _ends(name, nearest, farthest, following if isinstance(following, str) else ""):
            if _may_take(token, name, start, end):
                values = {**captured, token.name: name[start:end]} if isinstance(token, Capture) else captured
                if (found := self._match(name, index + 1, end, values, tried)) is not None:
                    return found
        return None

    @cached_property
    def marker_folders(self) -> tuple["Pattern", ...]:
        """Returns the folders, each with its slash, that may hold a marker for these files, deepest first."""
        found: list[tuple[Token, ...]] = [(self.folder,)]
        for index, token in enumerate(self.tokens):
            before = self.tokens[:index]
            if token is Wildcard.FOLDERS:
                found.append((*before, token))
            elif token is Wildcard.ANYTHING:
                found.append((*before, token, "/"))
            elif isinstance(token, str) and index:
                found += [(*before, token[: slash.end()]) for slash in re.finditer("/", token)]
        return tuple(Pattern(tokens) for tokens in reversed(found))

    @cached_property
    def hive_captures(self) -> frozenset[str]:
        """Captures that are the value of a name=value folder."""
        trios = zip(self.tokens, self.tokens[1:], self.tokens[2:], strict=False)
        return frozenset(
            token.name
            for before, token, after in trios
            if isinstance(token, Capture) and str(before).endswith("=") and str(after).startswith("/")
        )


def _reach(token: Capture | Wildcard, name: str, start: int) -> int:
    """Returns the farthest place at which a wildcard that begins at `start` may end."""
    if name.startswith(_HIDDEN, start) and (start == 0 or name[start - 1] == "/"):
        return start if token is Wildcard.FOLDERS else -1
    if isinstance(token, Capture) and token.format:
        return min(len(name), start + _LONGEST_TIME)
    if token in (Wildcard.ANYTHING, Wildcard.FOLDERS):
        hidden = _HIDDEN_FOLDER.search(name, start)
        return hidden.start() + (token is Wildcard.FOLDERS) if hidden else len(name)
    slash = name.find("/", start)
    return len(name) if slash < 0 else slash


def _ends(name: str, nearest: int, farthest: int, following: str) -> Iterator[int]:
    """Yields the places from `farthest` down to `nearest` at which the text `following` starts."""
    while nearest <= farthest and (end := name.rfind(following, nearest, farthest + len(following))) >= 0:
        yield end
        farthest = end - 1


def _may_take(token: Capture | Wildcard, name: str, start: int, end: int) -> bool:
    if isinstance(token, Capture) and token.format:
        return bool(format_shape(token.format).fullmatch(name, start, end))
    return token is not Wildcard.FOLDERS or end == 0 or name[end - 1] == "/"


@lru_cache(maxsize=4096)
def parse_pattern(text: str) -> Pattern:
    """Parses a pattern of object names, or raises ValueError."""
    if text.startswith(("gs://", "/", "./", "../")):
        raise ValueError("a pattern is relative to the bucket, as in sales/*.csv")
    if text.endswith("/"):
        raise ValueError("that is a folder; add * for its files, or ** for those below it too")
    if "\\" in text:
        raise ValueError("folders are separated by /")
    if "***" in text or len(text.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"a pattern has at most two stars in a row, and {MAX_NAME_BYTES} bytes")
    tokens: list[Token] = []
    for part in parse_template(text).parts:
        if isinstance(part, Capture):
            tokens.append(part)
            continue
        whole_folders = r"(?<=/)\*\*/" if tokens else r"(?<![^/])\*\*/"
        for piece in filter(None, re.split(rf"({whole_folders}|\*\*?)", part)):
            tokens.append(Wildcard(piece) if piece.startswith("*") else piece)
    if sum(not isinstance(token, str) for token in tokens) > MAX_WILDCARDS:
        raise ValueError(f"a pattern has at most {MAX_WILDCARDS} wildcards and captures")
    for first, second in pairwise(tokens):
        if isinstance(first, Capture) and isinstance(second, Capture) and not (first.format or second.format):
            raise ValueError(
                f"nothing tells where {{{first.name}}} ends. Use one capture, or a format such as {{year:%Y}}"
            )
    return Pattern(tuple(tokens))


@frozen
class WatchedPrefixes:
    """The parts of each bucket that the loader looks at, as LOADER_BUCKETS lists them."""

    of_bucket: Mapping[str, tuple[str, ...]]
    """Each bucket's prefixes, sorted, and with none inside another. An absent bucket is watched whole."""

    def of(self, bucket: str) -> tuple[str, ...]:
        return self.of_bucket.get(bucket, ("",))

    def cover(self, bucket: str, name: str) -> bool:
        return name.startswith(self.of(bucket))

    def within(self, bucket: str, prefix: str) -> list[str]:
        """Returns the watched parts of `prefix`, in name order."""
        if self.cover(bucket, prefix):
            return [prefix]
        return [watched for watched in self.of(bucket) if watched.startswith(prefix)]


WHOLE_BUCKETS = WatchedPrefixes({})


def parent_folder(name: str) -> str:
    """Returns an object's folder with its slash, which is empty at the top of a bucket."""
    return name[: name.rfind("/") + 1]


def folders_above(name: str) -> list[str]:
    """Returns all the folders above an object from the bucket's top down, each with its slash."""
    return list(accumulate([f"{folder}/" for folder in name.split("/")[:-1]], initial=""))
