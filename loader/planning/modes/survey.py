"""Counts a batch's rows and keys before they are written, and refuses NULL or repeated keys.

The `survey` is the one query that a keyed mode usually makes, so the mode adds its own "questions" to it. A
question is a named subquery, and its answer is the column of that name in the query's one row.
"""

from collections.abc import Mapping, Sequence
from dataclasses import field
from itertools import groupby
from operator import itemgetter
from typing import Any

from loader.config.private_columns import hides_values
from loader.model.errors import Rejected
from loader.model.faults import Example, Remedy
from loader.model.frozen import frozen
from loader.model.sql.comparing import groupable
from loader.model.sql.statements import INPUT, all_of, column, columns, nested, select, with_steps
from loader.planning.modes.contract import Asking
from loader.planning.modes.incoming import DELIVERY, INCOMING_ROWS, Incoming
from loader.planning.modes.lookups import (
    FILE,
    LINE,
    ask,
    first_place,
    group_count,
    over_incoming,
)

_MOST_LINES = 500


@frozen
class Findings:
    """The survey's answers, and the counts that it found for the receipts.

    Among the answers, `taken` counts the rows that pass `where`, and `keys` counts their distinct keys.
    `changes` counts the rows left once duplicates are dropped, and is absent if it must equal `keys`.
    """

    answers: Mapping[str, Any] = field(default_factory=dict)
    notes: Mapping[str, int] = field(default_factory=dict)

    @property
    def may_repeat(self) -> bool:
        """True if some key has several rows in the batch, or if no survey was made to rule that out."""
        return not self.answers or bool(self.answers["keys"] < self.answers["taken"])


def must_survey(incoming: Incoming) -> bool:
    """True if the batch cannot be judged, or reported on, without a look at its rows."""
    settings = incoming.settings
    return bool(settings.where) or settings.duplicates == "reject" or _key_is_unchecked(incoming)


def survey(incoming: Incoming, questions: Mapping[str, str], time: str | None = None) -> Asking[Findings]:
    """Answers the mode's questions, and counts or refuses repeated keys.

    Rows are duplicates if they share their delivery, their key and, if it is given, the column `time`.
    """
    key = incoming.key.names
    same = [DELIVERY, *key, *([time] if time else [])]
    own = {"taken": over_incoming("COUNT(*)"), "keys": group_count(key)}
    if time or len(incoming.context.deliveries) > 1:
        own["changes"] = group_count(same)
    answers = yield from ask(incoming.steps, own | key_questions(incoming) | dict(questions))
    refuse_keyless(answers)
    duplicates = answers["taken"] - answers.get("changes", answers["keys"])
    if duplicates and incoming.settings.duplicates == "reject":
        yield from refuse_duplicates(incoming, same, duplicates)
    return Findings(answers, counted(duplicates=duplicates, filtered=incoming.staged_rows - answers["taken"]))


def key_questions(incoming: Incoming) -> dict[str, str]:
    """Returns the question whose answer `refuse_keyless` reads, unless the reader has checked the keys."""
    if not (incoming.key.parts and _key_is_unchecked(incoming)):
        return {}
    names = (incoming.inputs.target_field(name).name for name in incoming.settings.key)
    return {"keyless": first_place(all_of(f"{value} IS NULL" for value in columns(INPUT, names).values()))}


def refuse_keyless(answers: Mapping[str, Any]) -> None:
    """Raises `Rejected` if the answer to `key_questions` has a row whose whole key is NULL."""
    for place in answers.get("keyless") or ():
        leave_out = Remedy("Or, to leave such rows out", asks={"where": "a condition that they do not meet"})
        problem = "the whole key is NULL"
        raise Rejected(
            "null_key", problem, "Correct the row", leave_out, file=place["file"], line=place["line"]
        )


def counted(**counts: int) -> dict[str, int]:
    """Returns the counts that are not zero, for a plan's notes."""
    return {name: count for name, count in counts.items() if count}


def _key_is_unchecked(incoming: Incoming) -> bool:
    """True if a NULL key can get past the reader, as the key is computed or a load job reads the file."""
    settings = incoming.settings
    is_computed = incoming.context.computed or any(incoming.inputs.is_computed(name) for name in settings.key)
    return settings.uses_load_jobs or bool(is_computed)


def refuse_duplicates(incoming: Incoming, same: Sequence[str], duplicates: int) -> Asking[None]:
    """Raises `Rejected`, after looking up examples of rows that are equal in the columns `same`.

    `duplicates` is the count for the message.
    """
    shown = {}
    parts = () if hides_values(incoming.settings, incoming.context.target) else incoming.key.parts
    for part in parts:
        value = groupable(column(INPUT, part.source.name), part.source)
        text = f"TO_BASE64({value})" if part.field.type == "BYTES" else f"CAST({value} AS STRING)"
        shown[part.name] = f"SUBSTR({text}, 1, 80)"
    group = ", ".join(columns(INPUT, same).values())
    values = shown | {
        "_file": FILE,
        "_line": LINE,
        "_times": f"COUNT(*) OVER (PARTITION BY {group})",
        "_group": f"DENSE_RANK() OVER (ORDER BY {group})",
    }
    repeated = f"SELECT * FROM {nested(select(values, INCOMING_ROWS))} WHERE _times > 1"
    rows = yield with_steps(incoming.steps, f"{repeated} ORDER BY _group, _file, _line LIMIT {_MOST_LINES}")
    is_one_file = len({row["_file"] for row in rows}) == 1
    examples = []
    for (_, file), group_rows in groupby(rows, key=itemgetter("_group", "_file")):
        alike = list(group_rows)
        lines = tuple(row["_line"] for row in alike if row["_line"] is not None)
        key = {part.source.name: alike[0][part.name] for part in parts}
        examples.append(Example(lines, key, None if is_one_file else file, alike[0]["_times"]))
    raise Rejected(
        "duplicate_key",
        f"{duplicates:,} of its rows repeat a key",
        "Send each key once",
        Remedy("If another column tells the rows apart", asks={"key": "a list with that column too"}),
        Remedy("If the last row of each key is the right one", {"duplicates": "last"}),
        file=rows[0]["_file"] if is_one_file else None,
        examples=tuple(sorted(examples, key=lambda it: (it.file or "", it.lines))),
    )
