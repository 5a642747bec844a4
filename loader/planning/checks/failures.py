"""Builds the faults that checks find, and the refusal that they lead to."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from statistics import median

from loader.config.settings.checks import FEWEST_VOLUMES, Check, Volume
from loader.model.errors import DeliveryError, Held, Rejected
from loader.model.faults import FORCE, Example, Fault, Remedy
from loader.model.wording import counted

EXAMPLES = 3


def failed_check(
    name: str,
    action: str,
    problem: str,
    detail: str = "",
    examples: tuple[Example, ...] = (),
    quote: str = "",
) -> Fault:
    """Builds the fault for the check `name`. `action` is its `on_fail`, as that applies to this delivery.

    `problem` is shown to the file's sender too, and `detail` only to the operator. `quote` is text that may
    hold values, such as the rows that a `result` check found.
    """
    return Fault(
        "check_failed", problem, (), detail, examples=examples, quote=quote, check=name, action=action
    )


def stops(failure: Fault) -> bool:
    """True if the failed check keeps its delivery out of the table."""
    return failure.action in ("hold", "reject")


def action_of(check: Check, *, force: bool) -> str:
    """Returns the check's `on_fail`, or "forced" if a person has overridden its hold."""
    return "forced" if force and check.on_fail == "hold" else check.on_fail


def refusal(failures: Sequence[Fault], awaited: Iterable[str] = ()) -> DeliveryError:
    """Returns the error that stops a delivery: `Rejected` if any failed check says so, and otherwise `Held`.

    `awaited` are the tables that lack a record which a `references` check looked for. The advice names them,
    as the delivery is tried again once those records have come.
    """
    stopping = list(filter(stops, failures))
    if any(it.action == "reject" for it in stopping):
        return Rejected.of(stopping).advising("Correct the file or the check")
    tables = " or ".join(awaited)
    return Held.of(stopping).advising(
        tables and f"It is tried again once the missing records are loaded into {tables}",
        "Correct the file",
        Remedy("Or, to load it as it is", command=FORCE),
    )


def unusual_volume(volume: Volume, rows: int, earlier: Sequence[int]) -> tuple[str, str] | None:
    """Returns a fault's problem and detail if a delivery has far more or fewer rows than those before it.

    `earlier` has the row counts of the loaded deliveries, oldest first. Returns None if `rows` is close
    enough to their median, or if there are too few of them to judge by.
    """
    recent = earlier[-volume.of_last :]
    if len(recent) < FEWEST_VOLUMES:
        return None
    usual = median(map(Fraction, recent))
    if abs(rows - usual) * 100 <= Fraction(str(volume.within)) * usual:
        return None
    return (
        f"it has {counted(rows, 'row')}, which is unusually {'few' if rows < usual else 'many'}",
        f": not within {volume.within:g}% of {f'{float(usual):,}'.removesuffix('.0')}, "
        f"the median of the last {len(recent)} deliveries",
    )
