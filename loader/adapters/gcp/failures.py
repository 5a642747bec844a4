"""Turns the many exceptions of Google's clients into one `ServiceError`, with one of BigQuery's reasons."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from typing import TYPE_CHECKING, Any

from loader.model.errors import ServiceError, VersionConflict

if TYPE_CHECKING:
    from requests import Response

_REASON_OF_STATUS = {
    401: "accessDenied",
    403: "accessDenied",
    404: "notFound",
    408: "backendError",
    409: "backendError",  # Unless it says "already exists", a conflict is a race that can be run again.
    410: "backendError",  # An upload's session was lost.
    429: "rateLimitExceeded",
    499: "backendError",
}
# Maps the reasons that Google's other services give to BigQuery's. With None, the HTTP status decides.
_FOREIGN_REASONS = {
    "userRateLimitExceeded": "rateLimitExceeded",
    "dailyLimitExceeded": "quotaExceeded",
    "accessNotConfigured": None,
    "authError": None,
    "conditionNotMet": None,
    "conflict": None,
    "forbidden": None,
    "insufficientPermissions": None,
    "required": None,
    "unauthorized": None,
}
_MESSAGE_LIMIT = 4000


class HttpError(ServiceError):
    """The service answered with an error status."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.status = status


@contextmanager
def ignoring(*reasons: str) -> Iterator[None]:
    """Ends the block quietly if it raises a `ServiceError` with one of these reasons."""
    try:
        yield
    except ServiceError as error:
        if error.failure.reason not in reasons:
            raise


@contextmanager
def as_version_conflict(message: str) -> Iterator[None]:
    """Raises `VersionConflict` if the block makes a conditional write whose condition no longer holds."""
    try:
        yield
    except HttpError as error:
        if error.status == 412:
            raise VersionConflict(message) from error
        raise


def service_error(error: Exception) -> ServiceError | None:
    """Returns None unless `error` is a failure of a service, or of the connection to it."""
    from google.auth import exceptions as auth

    response = getattr(error, "response", None)
    if response is not None and response.status_code >= 400:
        return http_error(response)
    if isinstance(error, auth.DefaultCredentialsError):
        advice = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
        return ServiceError("accessDenied", f"No usable Google credentials. {advice} ({error})")
    if isinstance(error, auth.GoogleAuthError):
        unreachable = any(isinstance(each, auth.TransportError) for each in (error, error.__cause__))
        reason = "backendError" if unreachable or error.retryable else "accessDenied"
        return ServiceError(reason, f"Could not get an access token: {error}")
    if response is not None or isinstance(error, _transport_errors()):
        return ServiceError("backendError", f"{type(error).__name__}: {error}")
    return None


def http_error(response: "Response") -> HttpError:
    status = response.status_code
    body = _error_body(response)
    message = str(body.get("message") or response.text.strip() or f"HTTP {status} {response.reason}")
    return HttpError(status, _reason(status, body), message[:_MESSAGE_LIMIT])


def _reason(status: int, body: dict[str, Any]) -> str:
    given = (body.get("errors") or [{}])[0].get("reason")
    if status >= 500:
        return "internalError" if given == "internalError" else "backendError"
    if body.get("status") == "ALREADY_EXISTS":
        return "duplicate"
    known = None if status in (404, 429) else _FOREIGN_REASONS.get(given, given)
    return known or _REASON_OF_STATUS.get(status, "invalid")


def _error_body(response: "Response") -> dict[str, Any]:
    """Returns nothing for the plain text and HTML that downloads and load balancers answer with."""
    try:
        body = response.json()["error"]
    except (ValueError, KeyError, TypeError):
        return {}
    return body if isinstance(body, dict) else {}


def _transport_errors() -> tuple[type[Exception], ...]:
    from urllib3.exceptions import HTTPError

    # All of requests' errors are OSErrors. Raw downloads let urllib3's through.
    errors: tuple[type[Exception], ...] = (OSError, HTTPError, HTTPException)
    api_core = sys.modules.get("google.api_core.exceptions")
    return (*errors, api_core.RetryError) if api_core else errors
