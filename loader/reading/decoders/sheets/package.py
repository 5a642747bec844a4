"""Opens the zip file of an xlsx or xlsb workbook, whose parts are found by following links."""

import posixpath
from typing import IO, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile


class _Link(NamedTuple):
    kind: str
    path: str


class Package:
    def __init__(self, archive: ZipFile, usual_workbook: str) -> None:
        """`usual_workbook` is the path of the main part, for a file that has no link to it."""
        self._archive = archive
        # Letter case does not count in a part's name, and some writers use backslashes.
        self._parts = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        self.workbook = self._first(self._links_from(""), "officeDocument") or usual_workbook
        self._links = self._links_from(self.workbook)
        # calamine looks beside the workbook, whether or not there is a link.
        beside = posixpath.join(posixpath.dirname(self.workbook), f"styles{self.workbook[-4:]}")
        self.styles = self._first(self._links, "styles") or (beside if beside in self._parts else None)

    def open(self, path: str) -> IO[bytes]:
        return self._archive.open(self._parts[path.lower()])

    def xml(self, path: str) -> ElementTree.Element:
        with self.open(path) as part:
            return ElementTree.parse(part).getroot()

    def linked(self, link_id: str) -> str:
        """Returns the path of a part that the workbook refers to."""
        return self._links[link_id].path

    def _first(self, links: dict[str, _Link], kind: str) -> str | None:
        return next((it.path for it in links.values() if it.kind == kind and it.path in self._parts), None)

    def _links_from(self, path: str) -> dict[str, _Link]:
        folder, name = posixpath.split(path)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        return {
            link.get("Id", ""): _Link(
                posixpath.basename(link.get("Type", "")),
                posixpath.normpath(posixpath.join("/", folder, link.get("Target", ""))).lstrip("/").lower(),
            )
            for link in (self.xml(listing) if listing in self._parts else ())
        }
