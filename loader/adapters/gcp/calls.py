"""Makes a call to Google that ends by the deadline. Every call of this package goes through here."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from random import SystemRandom
from typing import TypeVar

from loader.adapters.gcp.failures import service_error
from loader.model.errors import ServiceError
from loader.model.ports import Deadline
from loader.runtime.retrying import Retrier

T = TypeVar("T")

CALL_SECONDS = 60


def call(deadline: Deadline, request: Callable[[float], T]) -> T:
    """Makes one try of `request`, which is given its timeout.

    A client's own timeout bounds only each silence on the socket. It does not cover a reply that trickles,
    a name look-up or a token refresh, and BigQuery's client raises it to 120 s for result pages. So the
    request runs in a thread that can be left behind, which the ports allow: a failed call may take effect.
    """
    timeout = deadline.timeout(CALL_SECONDS)
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(request(timeout))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="google-call", daemon=True).start()
    if not wait([outcome], timeout).done:
        raise ServiceError("backendError", f"Google Cloud did not answer within {timeout:.3g} s")
    try:
        return outcome.result()
    except Exception as error:
        translated = service_error(error)
        if translated is None:
            raise
        raise translated from error


def call_with_retries(deadline: Deadline, request: Callable[[float], T]) -> T:
    """Retries one step of a stream or a listing, which its caller could only start again from the top."""
    return Retrier(deadline, SystemRandom()).call(lambda: call(deadline, request))
