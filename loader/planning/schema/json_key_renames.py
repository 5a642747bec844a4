"""Holds a JSON file in which one of the usual keys seems to have been renamed.

In JSON an absent key is just NULL, so a key is only missed if every earlier file has had it. The table
remembers those keys as one text, such as `id name address.zip note?`. A question mark follows each one that
some row lacked.
"""

import re
from difflib import SequenceMatcher

from loader.model.columns.names import column_name, match_key
from loader.model.columns.traits import leaves
from loader.model.errors import Held
from loader.model.faults import FORCE, SKIP, Remedy
from loader.planning.schema.inputs import ReadReport, ReadRequest

_MOST_KEYS = 200
_SIMILAR = 0.8
_KEYS_VARY = {"read.varies": ["keys"]}

_Keys = dict[str, bool]
"""Maps each path, in lower case, to whether every row has a value there."""


def keys_after(earlier: str | None, report: ReadReport) -> str:
    """Returns the text to remember: those of the `earlier` keys that this file has too.

    For the first file, `earlier` is None, and its own first `_MOST_KEYS` keys are taken.
    """
    brought = _keys_in_file(report)
    keys = dict(list(brought.items())[:_MOST_KEYS]) if earlier is None else _parsed(earlier)
    return " ".join(key if keys[key] and brought[key] else f"{key}?" for key in keys if key in brought)


def check_keys(stored: str, request: ReadRequest, report: ReadReport) -> None:
    """Raises `Held` if a usual key seems renamed, or if the file has none of the table's keys.

    `stored` is the text that `keys_after` last gave.
    """
    usual, brought = _parsed(stored), _keys_in_file(report)
    lost = [key for key in usual if key not in brought]
    if not lost:
        return
    old_types, new_types = (
        {path.lower(): field.type for path, field in leaves(column.field for column in it.columns)}
        for it in (request, report)
    )
    known = {path.rsplit(".", depth)[0] for path in old_types for depth in range(path.count(".") + 1)}
    dropped = set(map(match_key, request.dropped))
    ignored = [
        column_name(it).lower() for it, to in report.headers if not to and match_key(it) not in dropped
    ]
    new = [key for key in (*brought, *ignored) if key not in known]
    renames: dict[str, str] = {}
    for old in lost:
        gone, come = ([it for it in keys if _parent(it) == _parent(old)] for keys in (lost, new))
        # Keys that every row had give way to as many that every row has.
        is_swap = len(gone) == len(come) and usual[old]
        successor = come[gone.index(old)] if is_swap else None
        for key in come[:_MOST_KEYS]:
            is_successor = key == successor and brought.get(key) and old_types.get(old) == new_types.get(key)
            if is_successor or _are_alike(old, key):
                renames.setdefault(key, old)
    if renames:
        raise _rename_hold(renames)
    if new and known.isdisjoint(key for key in brought if key not in map(str.lower, request.path_values)):
        raise Held(
            "habit_changed",
            f"it has none of the keys that earlier files had, such as {', '.join(lost[:5])}",
            Remedy("If it is no data, such as an error message", command=SKIP),
            Remedy("If it is data", adds=_KEYS_VARY),
        )


def _rename_hold(old_by_new: dict[str, str]) -> Held:
    aliases = {f"columns.{old}.aliases": [new] for new, old in old_by_new.items()}
    is_nested = any(map(_parent, old_by_new))
    return Held(
        "habit_changed",
        f"it lacks {', '.join(dict.fromkeys(old_by_new.values()))}, which every earlier file had, "
        f"and brings {', '.join(old_by_new)}",
        "If that is a rename, send the old names"
        if is_nested
        else Remedy("If that is a rename", adds=aliases),
        Remedy("If not", command=FORCE),
        Remedy("If keys come and go", adds=_KEYS_VARY),
    )


def _keys_in_file(report: ReadReport) -> _Keys:
    nulls = {path.lower() for path in report.nulls}
    paths = (path.lower() for _, path in (*report.headers, *report.nested_keys) if path and " " not in path)
    return {path: path not in nulls for path in paths}


def _parsed(stored: str) -> _Keys:
    return {key.removesuffix("?"): not key.endswith("?") for key in stored.split()}


def _parent(path: str) -> str:
    return path.rpartition(".")[0]


def _are_alike(old: str, new: str) -> bool:
    """Compares two keys without their digits, as `line1` and `line2` are a series and not a rename."""
    one, other = (re.sub(r"\d", "", it.rpartition(".")[2]) for it in (old, new))
    one_word, other_word = one.replace("_", ""), other.replace("_", "")
    is_part = min(len(one), len(other)) > 3 and (one_word in other_word or other_word in one_word)
    return one != other and (is_part or SequenceMatcher(None, one, other).ratio() > _SIMILAR)
