"""Makes Google's clients once per process. Each is imported on first use, as it adds to a cold start.

A service's *_EMULATOR_HOST variable points its client at that host, without credentials.
"""

import os
import threading
from functools import cache
from typing import TYPE_CHECKING, Any

from loader.adapters.gcp.failures import http_error

if TYPE_CHECKING:
    from google.auth.transport.requests import AuthorizedSession
    from google.cloud import bigquery
    from google.cloud.storage import Client as StorageClient

# This covers the threads of four tables that drain at once. Further connections are not reused.
POOL_SIZE = 128

# Threads that start together would otherwise each import a client and look for credentials.
_making = threading.Lock()


def storage_client() -> "StorageClient":
    with _making:
        return _storage_client(_emulator("STORAGE"))


def storage_session() -> "AuthorizedSession":
    with _making:
        return _session(anonymous=bool(_emulator("STORAGE")))


def bigquery_library() -> Any:
    with _making:
        from google.cloud import bigquery

    return bigquery


def bigquery_client(project: str, location: str | None) -> "bigquery.Client":
    with _making:
        return _bigquery_client(_emulator("BIGQUERY"), project, location)


def post_to_tasks(path: str, body: dict[str, Any], timeout: float) -> None:
    """Posts to Cloud Tasks' REST API. `path` is what follows the API's version in the URL."""
    _post(_emulator("CLOUD_TASKS"), "https://cloudtasks.googleapis.com", f"/v2/{path}", body, timeout)


def post_to_pubsub(path: str, body: dict[str, Any], timeout: float) -> None:
    _post(_emulator("PUBSUB"), "https://pubsub.googleapis.com", f"/v1/{path}", body, timeout)


def _post(emulator: str | None, endpoint: str, path: str, body: dict[str, Any], timeout: float) -> None:
    """Uses plain REST, because each service's client would add an import and a gRPC channel for one call."""
    with _making:
        session = _session(anonymous=bool(emulator))
    response = session.post((emulator or endpoint) + path, json=body, timeout=timeout)
    if not response.ok:
        raise http_error(response)


def _emulator(service: str) -> str | None:
    host = os.environ.get(f"{service}_EMULATOR_HOST", "").rstrip("/")
    if not host:
        return None
    return host if "://" in host else f"http://{host}"


@cache
def _session(*, anonymous: bool) -> "AuthorizedSession":
    import google.auth
    from google.auth.credentials import AnonymousCredentials, Credentials
    from google.auth.transport.requests import AuthorizedSession
    from requests.adapters import HTTPAdapter

    credentials: Credentials
    if anonymous:
        credentials = AnonymousCredentials()
    else:
        credentials, _ = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
    # Anonymous credentials cannot be refreshed after a 401.
    session = AuthorizedSession(credentials, max_refresh_attempts=0 if anonymous else 2)
    for scheme in ("https://", "http://"):
        session.mount(scheme, HTTPAdapter(pool_maxsize=POOL_SIZE))
    if hasattr(os, "register_at_fork"):
        # The server reads the config and then forks its workers, which must not share that connection.
        os.register_at_fork(after_in_child=session.close)
    return session


@cache
def _storage_client(emulator: str | None) -> "StorageClient":
    from google.cloud.storage import Client

    # To label traces, the client would fetch each bucket's metadata in the background, and again after a
    # 404. That needs a permission that the loader is not given.
    os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
    session = _session(anonymous=bool(emulator))
    return Client(
        project=None,
        credentials=session.credentials,
        _http=session,
        client_options={"api_endpoint": emulator},
    )


@cache
def _bigquery_client(emulator: str | None, project: str, location: str | None) -> "bigquery.Client":
    from google.cloud import bigquery

    session = _session(anonymous=bool(emulator))
    return bigquery.Client(
        project, session.credentials, session, location, client_options={"api_endpoint": emulator}
    )
