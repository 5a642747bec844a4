"""Turns what earlier releases stored into today's shape, so that no other code sees an older one.

An object is upgraded each time that it is read, and is stored in the new format at its next write. Formats
1 and 2 differ only in fields that have defaults, so one step serves both.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from loader.model.errors import VersionConflict
from loader.model.ports import Store

_Fields = dict[str, Any]


def upgraded(stored: Any) -> Any:
    """Takes the parsed JSON of a state object of format 1 or 2, and returns that of format 3.

    The JSON does not name its classes, so each is recognised by its fields. In the order of the cases, they
    are a verdict that stops a delivery, any other verdict, a plan's refusal, a receipt or a batch's member,
    the history's progress, a workspace, a head and a batch's record.
    """
    match stored:
        case list():
            return [upgraded(it) for it in stored]
        case {"state": "rejected" | "held", "code": code, "reason": prose}:
            return stored | {"faults": _faults_of(code, prose)}
        case {"state": state, "code": code, "reason": prose}:
            return stored | {"state": "undone" if code == "undone" else state, "note": prose}
        case {"code": code, "message": prose, "is_held": _}:
            return stored | {"faults": _faults_of(code, prose)}
        case {"entry": dict(), "remarks": list(remarks), **rest}:
            faults = [fault for prose in remarks for fault in _faults_of("remark", prose)]
            return upgraded(rest | {"entry": stored["entry"]}) | {"remarks": faults, "failed_checks": []}
        case {"journaled_since": str(), "scan_from": _}:
            # The first release kept no journal, and may have written receipts since the history's last scan.
            return stored | {"scan_from": ""}
        case {"purpose": str(), "base_epoch": int(), "epoch": int()}:
            # An unfinished migration or rebuild starts again, as its shadow's receipts are in no index.
            return stored | {"purpose": ""}
        case {"rebuild_wanted": bool(), "skips": list(skips)}:
            return _upgraded_head(stored | {"skips": upgraded(skips)})
        case {"has_checks": bool(has_checks), **rest}:
            return upgraded(rest) | {"awaits_checks": has_checks}
        case dict():
            return {name: upgraded(value) for name, value in stored.items()}
    return stored


def upgraded_bad_row(row: _Fields) -> _Fields:
    """Gives `faults` to a bad row of an earlier release, which had one reason in words instead.

    That reason holds no value but may name settings, so it becomes a `detail`, which senders do not see.
    """
    if "faults" in row:
        return row
    place = {name: row[name] for name in ("file", "line", "column", "value")}
    return row | {"faults": [place | {"code": "bad_rows", "detail": row["reason"]}]}


def _faults_of(code: str, prose: str) -> list[_Fields]:
    """Old prose may hold any value, so all of it is a quotation. Only the names of checks are kept apart."""
    parts = re.split(r"(?<=\.) (?=The check [\w-]+ failed)", prose)
    checks = (re.search(r"(?:^|: )The check ([\w-]+) failed", it) for it in parts)
    return [
        {"code": "check_failed" if check else code, "quote": part, "check": check and check[1]}
        for part, check in zip(parts, checks, strict=True)
    ]


def _upgraded_head(head: _Fields) -> _Fields:
    """Upgrades a head.

    The first release rebuilt a table by emptying it first. Such a rebuild is dropped, unless its DELETE may
    have been sent.
    """
    head = head | {"streak": head["trouble"], "unindexed_from": "", "memory": _with_habits(head["memory"])}
    if hold := head["hold"]:
        head["hold"] = hold | {"faults": _faults_of(hold["code"], hold["reason"])}
    if (batch := head["batch"]) is None:
        return head
    # With no digest, a batch that is not yet planned is given up, and its files are judged by today's rules.
    batch = batch | {"settings_digest": "", "phase": _phase_of(batch), "kind": _kind_of(batch)}
    if not batch["rebuild"]:
        return head | {"batch": batch}
    if batch["plan"] is None:
        return head | {"batch": None}
    # The DELETE runs as an ordinary batch with no files, in an epoch that has forgotten the earlier ones.
    emptied = {"epoch": head["epoch"] + 1, "memory": {"inferred": head["memory"]["inferred"]}, "skips": []}
    return head | emptied | {"batch": batch | {"kind": {"name": "emptying"}}}


def _kind_of(batch: _Fields) -> _Fields:
    if not batch.get("swap"):
        return {"name": "load"}
    return {
        "name": "final_swap" if batch.get("must_finish") else "revocable_swap",
        "workspace": batch["swap"],
    }


def _with_habits(memory: _Fields) -> _Fields:
    """The only habit that the older formats knew was the decimal mark, which they kept among the types."""
    inferred = dict(memory["inferred"])
    mark = {"comma": ",", "assumed": ". (assumed)"}.get(inferred.pop("$decimal", ""))
    return memory | {"inferred": inferred, "habits": {"decimal": mark} if mark else {}}


def _phase_of(batch: _Fields) -> _Fields:
    """The older formats had no phases. Which of a batch's fields were set told how far it was."""
    if batch["record"] is None:
        return batch | {"kind": "reading"}
    if batch["plan"] is None:
        return batch | {"kind": "sealed" if batch["load"] else "staged", "load_job": batch["load"]}
    planned = batch | {"kind": "planned"}
    return {"kind": "restaging", "planned": planned, "load_job": batch["load"]} if batch["load"] else planned


def with_upgraded_inbox_keys(store: Store, keys: Iterable[str]) -> Iterator[str]:
    """Yields the keys of an inbox in today's form, and renames in the store any that are not.

    Format 2 marked the entry of a waiting manifest with a `w` after the delivery's id.
    """
    for key in keys:
        start, *numbers = key.rsplit("-", 3)
        if not start.endswith("w"):
            yield key
        elif stored := store.get(key):
            new_key = "-".join((start.removesuffix("w"), *numbers, "waits"))
            with suppress(VersionConflict):
                store.put(new_key, stored.data, replacing=None)
            store.delete(key)
            yield new_key
