"""Words counts and lists in the same way for all messages."""

from collections.abc import Sequence


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Returns "1 row" or "1,200 rows". `plural` is needed only if the noun does not take a plain s."""
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def listed(names: Sequence[str], most: int = 12, separator: str = ", ") -> str:
    """Returns the first `most` names and how many are left out, as in "a, b and 3 more"."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(names[:most]) + more
