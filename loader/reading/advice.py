"""Tests a refused file's remedies by reading it again with their settings, and offers those that work."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from loader.config.settings.read import ReadSettings
from loader.model.errors import DeliveryError, Rejected
from loader.model.faults import Remedy

_MOST_STEPS = 4
"""How many remedies may be merged, as a file may need one each for titles, labels, totals and strays."""


def to_try(purpose: str, settings: Mapping[str, object], left_out: int = 0) -> Remedy:
    """Makes a remedy of `read` settings for `advised` to test. `left_out` counts the rows that they skip."""
    return Remedy(purpose, {f"read.{name}": it for name, it in settings.items()}, left_out=left_out)


def unclear(problem: str, *remedies: Remedy | str, detail: str = "") -> Rejected:
    """Refuses a file whose rows or columns could be told apart in more than one way."""
    return Rejected("ambiguous_layout", problem, *remedies, detail=detail)


Trial = Callable[[ReadSettings], object]
"""Reads the file with these settings, and raises whatever would stop it."""


def advised(error: Rejected, settings: ReadSettings, trial: Trial) -> Rejected:
    """Returns the error without the remedies of its first fault that fail their trial.

    Only remedies with a `left_out` are tried. If the first of them fails, the fault that it leaves is added.
    """
    first, *others = error.faults
    outcomes = [_tried(remedy, settings, trial, _MOST_STEPS) for remedy in _untried(error)]
    if not outcomes:
        return error
    working = [remedy for remedy, remaining in outcomes if remaining is None]
    plain = [it for it in first.remedies if it.left_out is None]
    if remaining := outcomes[0][1]:
        steps = outcomes[0][0].without_values().steps
        failure = f". If you {steps}, another fault remains"
        first = replace(first, detail=first.detail + failure)
        further = remaining.faults[0]
        others.append(replace(further, remedies=tuple(it for it in further.remedies if it.left_out is None)))
    return Rejected.of([replace(first, remedies=(*working, *plain)), *others])


def _untried(error: DeliveryError) -> list[Remedy]:
    return [it for it in error.faults[0].remedies if it.left_out is not None]


def _tried(
    remedy: Remedy, settings: ReadSettings, trial: Trial, steps: int
) -> tuple[Remedy, DeliveryError | None]:
    """Returns the remedy with any further settings that it turned out to need, and the fault that remains."""
    changes = {name.removeprefix("read."): value for name, value in remedy.settings.items()}
    try:
        trial(settings.model_copy(update=changes))
    except DeliveryError as remaining:
        further = next(_further(remedy, remaining), None) if steps > 1 else None
        return _tried(further, settings, trial, steps - 1) if further else (remedy, remaining)
    return remedy, None


def _further(remedy: Remedy, remaining: DeliveryError) -> Iterator[Remedy]:
    # Where rows go unchecked, several stray values in a column may be a second table's data, and not NULLs.
    blanks_data = "read.check_rows" in remedy.settings and len(remaining.faults[0].examples) > 1
    # Only a remedy for how the text is written may grow from one that keeps every row into one that does not.
    may_lose = remedy.left_out or remedy.settings.keys() <= {"read.encoding", "read.short_rows"}
    for more in _untried(remaining):
        if may_lose or not (more.left_out or blanks_data):
            yield replace(
                remedy,
                settings={**remedy.settings, **more.settings},
                left_out=(remedy.left_out or 0) + (more.left_out or 0),
                quotes_values=remedy.quotes_values or more.quotes_values,
            )
