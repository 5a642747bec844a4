"""Finds and reads the config and the files that it names, on disk or in a bucket."""

import glob
import json
import posixpath
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from loader.model.values import split_uri

Read = Callable[[str], bytes]
"""A function that returns the bytes at a path or a gs:// URI, or raises FileNotFoundError."""
Find = Callable[[str, str], Iterable[str]]
"""A function of a config's location and a pattern, which lists the files below it that may match."""

MAX_BYTES = 2 * 1024**2


class Unreadable(Exception):
    """A file is missing or malformed. The caller adds its location to the message, with `at`."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line

    def at(self, location: str) -> str:
        return f"{location}:{self.line}: {self}" if self.line else f"{location}: {self}"


def beside(config_location: str, path: str) -> str:
    """Resolves a path that the config names against the config's own location."""
    if path.startswith("gs://"):
        return path
    if not config_location.startswith("gs://"):
        return str(Path(config_location).parent / path)
    bucket, name = split_uri(config_location)
    return f"gs://{bucket}{posixpath.normpath(posixpath.join('/', posixpath.dirname(name), path))}"


def find_on_disk(config_location: str, pattern: str) -> Iterator[str]:
    folder = Path(config_location).parent
    # `Path.glob` would also walk through hidden folders, such as .git and the state.
    found = glob.iglob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    return (Path(name).as_posix() for name in found if not (folder / name).is_dir())


def read_text(location: str, read: Read) -> str:
    """Returns a file's text, whichever Unicode encoding and line ends its editor used."""
    try:
        data = read(location)
    except FileNotFoundError:
        raise Unreadable("there is no such file") from None
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror or error}") from None
    if len(data) > MAX_BYTES:
        raise Unreadable(f"is larger than the limit of {MAX_BYTES // 1024**2} MiB")
    encoding = json.detect_encoding(data)  # YAML tells its Unicode encodings apart as JSON does.
    try:
        text = data.decode(encoding).lstrip("\ufeff").rstrip("\x1a\x00")
    except UnicodeDecodeError as error:
        # Guessing a code page could change a column's name or a string in an expression.
        raise Unreadable(
            f"byte 0x{error.object[error.start]:02X} is not {error.encoding.upper()}. Save the file as UTF-8",
            error.object.count(b"\n", 0, error.start) + 1,
        ) from None
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
