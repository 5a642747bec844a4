"""Turns the paths that a manifest lists into names of objects in the manifest's own bucket.

Senders write them as URLs of their own storage, from the top of the bucket, or relative to the manifest, and
with either kind of slash. A path that leads out of the bucket is refused.
"""

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from urllib.parse import unquote

from loader.config.settings.faults import shown
from loader.model.errors import Rejected
from loader.model.patterns.object_names import MAX_NAME_BYTES, parent_folder
from loader.model.values import SourceFile
from loader.state.protocol.manifests import Listed

_URL = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*)://[^/]*(?P<path>.*)", re.DOTALL)
_UNFIT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def with_object_names(
    manifest: SourceFile, written: Iterable[Listed], is_wanted: Callable[[str], bool]
) -> tuple[Listed, ...]:
    """Returns the manifest's rows sorted by name, each with an object's name in place of the written path.

    `is_wanted` says whether a table of the manifest would take a name. That settles a path such as `a/b.csv`,
    which may start from the manifest's folder or from the top of the bucket. Raises `Rejected` for a path
    that cannot be used.
    """
    folder = parent_folder(manifest.name)
    by_name: dict[str, Listed] = {}
    for row in written:
        try:
            own = replace(row, name=_object_name(row.name, folder, is_wanted))
            if by_name.setdefault(own.name, own) != own:
                raise ValueError("is listed twice, with different values")
        except ValueError as error:
            raise Rejected("bad_manifest", f"{shown(row.name)} {error}", "Correct the manifest") from None
    by_name.pop(manifest.name, None)  # `sha256sum * > SUMS` lists SUMS too, as it was before.
    return tuple(by_name[name] for name in sorted(by_name))


def _object_name(path: str, folder: str, is_wanted: Callable[[str], bool]) -> str:
    """Resolves one path. Which objects exist plays no part, so the order of arrival cannot change it."""
    if url := _URL.fullmatch(path):
        is_web = url["scheme"].lower() in ("http", "https")
        path = "/" + (unquote(url["path"].partition("?")[0]) if is_web else url["path"])
    path = path.replace("\\", "/")
    if path.startswith("/"):
        return _checked(path.lstrip("/"))
    relative = _checked(folder + path)
    if not folder or ".." in path.split("/") or path.startswith("./"):
        return relative
    from_top = _checked(path)
    if is_wanted(from_top) != is_wanted(relative):
        return from_top if is_wanted(from_top) else relative
    return from_top if path.startswith(folder.partition("/")[0] + "/") else relative


def _checked(path: str) -> str:
    name = posixpath.normpath(path)
    if name == ".." or name.startswith("../"):
        raise ValueError("leads outside the bucket")
    if name == "." or path.endswith("/") or _UNFIT.search(name) or len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError("cannot be the name of a file")
    return name
