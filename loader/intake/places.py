"""Finds the table or the file that a person has named."""

from collections.abc import Iterable
from pathlib import Path

from loader.config.options import absolute, is_cloud
from loader.intake.routing import Router
from loader.model.errors import ConfigError
from loader.model.frozen import frozen
from loader.model.patterns.object_names import folders_above
from loader.model.values import TableRef, split_uri


@frozen
class Place:
    """An object's name, whether or not there is such an object."""

    bucket: str
    name: str
    folder: Path | None = None
    """The folder that serves as the bucket, if the file was named by a local path."""

    @property
    def uri(self) -> str:
        return f"gs://{self.bucket}/{self.name}"

    def __str__(self) -> str:
        return shown_path(self.folder / self.name) if self.folder else self.uri

    def sibling(self, name: str) -> "Place":
        """Returns the object with this full name in the same bucket."""
        return Place(self.bucket, name, self.folder)


def shown_path(path: Path) -> str:
    """Returns the path as a person would type it: relative if possible, and never starting with - or ~."""
    relative = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return f"./{relative}" if relative.startswith(("-", "~")) else relative


def find_place(text: str, folders: Iterable[Path]) -> Place:
    """Works out which object a gs:// URI or a local path names, or raises `ConfigError`.

    `folders` are the local folders that are known to serve as buckets, and the first that contains the path
    is taken. If none does, the bucket is guessed: `landing/customers/a.csv`, under the working directory, is
    the object `customers/a.csv` in `landing`. For a path elsewhere, the bucket is the file's own folder.
    """
    if not text.isascii() and text.encode(errors="replace").decode() != text:
        raise ConfigError(f"{text}: an object's name must be UTF-8. Rename the file.")
    if is_cloud(text):
        bucket, name = split_uri(text)
        if not (bucket and name) or name.endswith("/"):
            raise ConfigError(f"{text} is not a file. Give gs://bucket/name.")
        return Place(bucket, name)
    path, folders = absolute(text), list(folders)
    if path.is_dir():
        raise ConfigError(f"{text} is a folder. Name a file in it, or its marker.")
    for folder in folders:
        if path.is_relative_to(folder):
            return Place(folder.name, path.relative_to(folder).as_posix(), folder)
    if not path.exists():
        # Messages name a file as its bucket does, and a person may type just that.
        holders = {folder for folder in folders if (folder / text).is_file()}
        if len(holders) == 1 and (inside := absolute(str(min(holders) / text))).is_relative_to(min(holders)):
            return find_place(str(inside), holders)
    above = path.relative_to(Path.cwd()).parts[:-1] if path.is_relative_to(Path.cwd()) else ()
    folder = Path.cwd() / above[0] if above else path.parent
    return Place(folder.name, path.relative_to(folder).as_posix(), folder)


def markers_of(router: Router, member: Place, table: TableRef) -> list[Place]:
    """Returns the markers whose upload would load this file, nearest first."""
    settings = router.settings_of(table)
    names = [f"{folder}{settings.wait_for}" for folder in folders_above(member.name)] if settings else []
    routes = ((name, router.route_to(table, name)) for name in reversed(names))
    return [member.sibling(name) for name, route in routes if route and route.role == "marker"]
