"""Indexes the dates that a table's deliveries are for, so that `expect` finds missing days cheaply.

Each finished delivery adds one object whose key has its date and how it ended. One listing then gives all the
dates, and no receipt is read.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from loader.model.values import UNIX_EPOCH
from loader.state.protocol.deliveries import Receipt

_MICROSECOND = timedelta(microseconds=1)
_DELIVERED, _GIVEN_UP = "delivered", "given_up"


class DeliveryDates(NamedTuple):
    delivered: list[datetime]
    given_up: list[datetime]
    """The dates of deliveries that a person skipped or undid."""


def date_keys(receipts: Iterable[Receipt]) -> list[str]:
    """Returns the index's keys for these receipts, as MICROSECONDS.DELIVERY.ROUND.OUTCOME.

    A round that neither delivered its date nor gave it up, such as a rejected one, gets no key.
    """
    return [
        f"{(it.entry.as_of - UNIX_EPOCH) // _MICROSECOND}.{it.entry.id}.{it.entry.round}.{outcome}"
        for it in receipts
        if (outcome := _outcome(it))
    ]


def dates_in(keys: Iterable[str]) -> DeliveryDates:
    """Reads the dates from the index's keys. Only the last indexed round of each delivery counts."""
    rounds = sorted((key.rpartition("/")[2].split(".") for key in keys), key=lambda it: int(it[2]))
    last = {delivery: (time, outcome) for time, delivery, _, outcome in rounds}
    dates = DeliveryDates([], [])
    for time, outcome in set(last.values()):
        found = dates.delivered if outcome == _DELIVERED else dates.given_up
        found.append(UNIX_EPOCH + int(time) * _MICROSECOND)
    return dates


def _outcome(receipt: Receipt) -> str | None:
    verdict, entry = receipt.verdict, receipt.entry
    # A delivery without rows that came before its table existed was delivered all the same.
    if verdict.state == "loaded" or verdict.code == "no_rows":
        return _DELIVERED
    # A file whose name gives no valid date has the time of its upload, which says nothing about that day.
    has_no_date = entry.verdict is not None and entry.verdict.code == "bad_name"
    return _GIVEN_UP if verdict.is_by_person and not has_no_date else None
