"""Replaces an upload with a resent one during a load. No person can be asked, so a refusal holds it."""

from collections.abc import Callable
from dataclasses import replace

from loader.model.faults import FORCE, Fault, Remedy
from loader.replay.requests import Request, Restated, Undo
from loader.replay.restater import Restater
from loader.state.protocol.actions import Stop
from loader.state.protocol.deliveries import Entry, Receipt, Verdict
from loader.state.protocol.groups import SwapPart
from loader.state.protocol.head import Skip
from loader.state.protocol.outcomes import ResendFound, SkipOrdered
from loader.state.storage.head_writer import HeadWriter


class Resender:
    """Carries out the undo by which a resent upload replaces the earlier one.

    A table on its own calls `commit`. A table of a group calls `propose` and then `open`, so that its swap
    joins the group's transaction. If the undo is refused, each of them orders a hold on the upload.
    """

    def __init__(
        self, resend: ResendFound, restater_for: Callable[[Request], Restater], writer: HeadWriter
    ) -> None:
        """`restater_for` builds what runs the undo. `writer` has the head under which `resend` was found."""
        self._entry, self._writer, self._epoch = resend.entry, writer, writer.head.epoch
        place = "the place of its earlier upload" if resend.replaces else "its place among the loaded files"
        self._problem = f"it cannot take {place}"
        arriving = replace(resend.entry, accepted=resend.checked is not None)
        self._restater = restater_for(Undo(resend.replaces, arriving, arriving.force, resend.if_harmless))

    def commit(self) -> tuple[Stop | None, tuple[Receipt, ...]]:
        """Replaces the upload. Returns why the table must wait, if it must, and the receipts written."""
        result = self._restater.commit()
        return self._stop_of(result), () if result.state == "refused" else result.receipts

    def propose(self) -> Stop | bool:
        """Works out the change, and returns True if it is ready for `open`.

        Returns a `Stop` if the table must wait, and False if there is nothing to open, as after a refusal.
        """
        result = self._restater.propose()
        return self._stop_of(result) or result.state == "proposed"

    def open(self, part: SwapPart) -> Stop | bool:
        """Opens the swap as this `part` of the group's transaction, and returns True if it is open.

        Returns a `Stop` if the table must wait, and False if nothing was opened, as after a refusal.
        """
        result = self._restater.open_in_group(part)
        return self._stop_of(result) or result.is_committed

    def give_up(self, reason: str | None = None) -> None:
        """Discards the work so far. Given a `reason`, it also holds the upload with that reason."""
        self._restater.discard()
        if reason:
            self._stop_of(Restated("refused", objections=(reason,)))

    def _stop_of(self, result: Restated) -> Stop | None:
        """Returns why the table must wait, if it must. An upload that was refused is held."""
        if result.state == "refused":
            _order_hold(self._entry, self._problem, result, self._writer, self._epoch)
        return result.stop if result.stop and result.stop.until else None


def _order_hold(entry: Entry, problem: str, result: Restated, writer: HeadWriter, epoch: int) -> None:
    """Notes in the head that the upload is to end as held, or with the verdict that its own file got."""
    # Alone, --force would take a correction as one more delivery.
    both = Remedy("To go ahead all the same, retry it with both --replace and --force")
    forcing = both if entry.is_correction else Remedy("To go ahead all the same", command=FORCE)
    fault = Fault(
        "resent",
        problem,
        (forcing,) if result.may_force else (),
        file=entry.file.uri,
        quote=" ".join(result.objections),  # These may show rows, which an erasure must be able to remove.
    )
    skip = Skip(entry, Verdict("held", "resent", faults=(fault,)))
    for own in result.receipts:  # The new upload itself was held or rejected.
        skip = Skip(replace(entry, awaited=own.entry.awaited), own.verdict, own.bad_rows, own.bad_row_keys)
    # The next drain writes the receipt. Nothing is noted if the table has been rebuilt since, or is held, as
    # the note would lift that hold.
    writer.order(lambda head: SkipOrdered(skip) if head.epoch == epoch and not head.hold else None)
