"""Words the hold for a likely rename, with the likeliest new name of each missing column first.

A file that lacks `amount` and brings `total` and `note` is held. The candidates are ranked by their types and
names and, where some values of both are at hand, by how alike those are. The best pairing becomes the advised
`aliases`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import groupby

from loader.model.columns.names import match_key
from loader.model.columns.types import NUMBER_TYPES, TIME_TYPES
from loader.model.errors import Held
from loader.model.faults import FORCE, Remedy
from loader.model.frozen import frozen
from loader.model.values import Field
from loader.model.wording import listed
from loader.planning.schema.changes import describe_type

_CANDIDATES_SHOWN = 50
_SHAPE_LENGTH = 6

Samples = Mapping[str, Sequence[str]]
"""Some values of each column, as text."""


@frozen
class Candidate:
    """A column on either side of a rename."""

    name: str
    field: Field | None
    """The column's type, or None if nothing shows it."""
    is_stored: bool = False
    """True if the table has values in this column."""


class LikelyRename(Held):
    """The hold for a likely rename. `choices` maps each missing column to the new ones that it may be.

    Its message ranks them by type and name. A caller that has values of both gets a better one from
    `ranked_by`.
    """

    def __init__(
        self,
        lacking: Sequence[str],
        choices: Mapping[Candidate, Sequence[Candidate]],
        *,
        adds_columns: bool,
        is_private: bool = False,
    ) -> None:
        """`lacking` names the missing columns. The flags choose the advice for a file that is no rename.

        `adds_columns` says that the table takes new columns, and `is_private` that the missing ones are
        private.
        """
        self.choices = choices
        self._lacking, self._adds_columns, self._is_private = lacking, adds_columns, is_private
        self.faults = self.ranked_by({}, {}).faults

    @property
    def is_ambiguous(self) -> bool:
        """True if there is more than one way to pair the columns."""
        return sum(map(len, self.choices.values())) > 1

    def ranked_by(self, stored: Samples, brought: Samples) -> Held:
        """Returns the hold, ranked with the help of some values from the table and some from the file."""
        pairs = ranked_pairs(self.choices, stored, brought)
        best = one_to_one(pairs)
        candidates = list(dict.fromkeys(new for _, new in pairs))
        described = [f"{it.name} ({describe_type(it.field)})" if it.field else it.name for it in candidates]
        aliases = {f"columns.{old.name}.aliases": [new.name] for old, new in best.items()}
        brings = listed(described, _CANDIDATES_SHOWN) + (", likeliest first" if len(candidates) > 1 else "")
        otherwise = Remedy("If not", command=FORCE)
        if self._is_private:
            otherwise = Remedy("If not, to store what it brings as it is", command=FORCE)
        elif not self._adds_columns:
            otherwise = Remedy("If not", adds={"exclude": [it.name for it in candidates]})
        lacking = listed(self._lacking)
        return Held(
            "likely_rename",
            f"It lacks {lacking} and brings {brings}",
            Remedy("If it is one", adds=aliases),
            otherwise,
            detail=", which looks like a rename" + (" of a private column" if self._is_private else ""),
        )


def ranked_pairs(
    choices: Mapping[Candidate, Sequence[Candidate]], stored: Samples, brought: Samples
) -> list[tuple[Candidate, Candidate]]:
    """Returns each pair of a missing column and a candidate for it, the likeliest first."""
    pairs = [(old, new) for old, candidates in choices.items() for new in candidates]
    return sorted(pairs, key=lambda it: -likeness(it[0], it[1], stored, brought))


def one_to_one(ranked: Sequence[tuple[Candidate, Candidate]]) -> dict[Candidate, Candidate]:
    """Picks the likeliest pairs in which no column is used twice."""
    best: dict[Candidate, Candidate] = {}
    for old, new in ranked:
        if old not in best and new not in best.values():
            best[old] = new
    return best


def likeness(old: Candidate, new: Candidate, stored: Samples, brought: Samples) -> float:
    """Scores a possible rename. Shared values count most, then the type, then how values and names look."""
    names = SequenceMatcher(None, match_key(old.name), match_key(new.name)).ratio()
    ours, theirs = stored.get(old.name, ()), brought.get(new.name, ())
    shared = len(set(ours) & set(theirs)) / max(1, min(len(set(ours)), len(set(theirs))))
    return 4 * shared + 3 * type_likeness(old.field, new.field) + 2 * _look_likeness(ours, theirs) + names


def type_likeness(old: Field | None, new: Field | None) -> float:
    if old is None or new is None:
        return 0.5
    if (old.mode == "REPEATED") != (new.mode == "REPEATED"):
        return 0
    if old.type == new.type:
        return 1
    return 0.8 * any(old.type in family and new.type in family for family in (NUMBER_TYPES, TIME_TYPES))


def _look_likeness(stored: Sequence[str], brought: Sequence[str]) -> float:
    """Scores from 0 to 1 how alike values look, by their letters, digits and marks, and their repeats."""
    if not (stored and brought):
        return 0
    ours, theirs = (Counter(map(_shape, values)) for values in (stored, brought))
    shapes = sum(min(ours[shape] / len(stored), theirs[shape] / len(brought)) for shape in ours)
    variety = [len(set(values)) / len(values) for values in (stored, brought)]
    lengths = [sum(map(len, values)) / len(values) + 1 for values in (stored, brought)]
    return (2 * shapes + min(variety) / max(variety) + min(lengths) / max(lengths)) / 4


def _shape(value: str) -> str:
    """Returns the look of a value, with one sign for each run of digits or letters: AB-123 gives a-9."""
    kinds = (
        "9" if char.isdigit() else "a" if char.isalpha() or char == " " else char for char in value[:100]
    )
    return "".join(kind for kind, _ in groupby(kinds))[:_SHAPE_LENGTH]
