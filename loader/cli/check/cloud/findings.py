"""Runs one trial of `loader check --cloud`, and turns its outcome into a line of the report."""

import re
from collections.abc import Callable
from typing import Literal

from loader.adapters.gcp.permissions import NEEDS, Need, Resource
from loader.model.errors import LoaderError, ServiceError
from loader.model.frozen import frozen

Group = Literal["access", "target", "path", "assumption", "mode", "cleanup"]


@frozen
class Finding:
    """One line of the report. `missing` has the permissions that would let a refused trial pass."""

    group: Group
    name: str
    state: Literal["ok", "failed", "warning", "skipped"]
    """A warning means that the tables stay right, but something costs more or needs a look."""
    detail: str | None = None
    missing: tuple[Need, ...] = ()


class Unmet(Exception):
    """A trial raises this if its calls worked, but their outcome is not what the loader needs."""

    def __init__(self, detail: str, state: Literal["failed", "warning", "skipped"] = "failed") -> None:
        super().__init__(detail)
        self.state = state


def attempt(group: Group, name: str, action: Callable[[], object], needs: tuple[Need, ...] = ()) -> Finding:
    """Runs one trial, and returns its finding.

    `needs` has the permissions to report as missing if Google denies access without naming any.
    """
    try:
        action()
    except Unmet as unmet:
        return Finding(group, name, unmet.state, str(unmet))
    except ServiceError as error:
        missing = _missing_permissions(str(error), needs) if error.failure.reason == "accessDenied" else ()
        return Finding(group, name, "failed", str(error), missing)
    except LoaderError as error:
        return Finding(group, name, "failed", str(error))
    return Finding(group, name, "ok")


def needs_of(resource: Resource, *permissions: str) -> tuple[Need, ...]:
    """Looks up the roles that grant these permissions on the resource."""
    found = {it.permission: it for it in NEEDS if it.resource is resource and it.permission in permissions}
    return tuple(found[permission] for permission in permissions)


def _missing_permissions(message: str, needs: tuple[Need, ...]) -> tuple[Need, ...]:
    words = set(re.findall(r"\w+\.\w+\.\w+", message))
    named = {need.permission: need for need in (*NEEDS, *needs) if need.permission in words}
    return tuple(named.values()) or needs


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise Unmet(f"Expected {what} to be {expected}, and found {found}.")
