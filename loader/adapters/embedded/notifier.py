"""Stands in for Pub/Sub on one machine, by adding each `notify` message to a file as a line of JSON."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock

from loader.adapters.embedded.disk import disk_errors

_LOCK_TIMEOUT_SECONDS = 60


class FileNotifier:
    def __init__(self, path: Path) -> None:
        self._path = path

    def publish(self, topic: str, data: bytes, attributes: Mapping[str, str]) -> None:
        message = {
            "topic": topic,
            "attributes": dict(attributes),
            "data": data.decode(errors="surrogateescape"),
        }
        line = json.dumps(message).encode() + b"\n"
        with disk_errors(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self._path}.lock", _LOCK_TIMEOUT_SECONDS), self._path.open("a+b") as file:
                # A full disk may have cut the last line short. It must not spoil this one.
                if file.seek(0, os.SEEK_END):
                    file.seek(-1, os.SEEK_END)
                    line = line if file.read(1) == b"\n" else b"\n" + line
                file.write(line)
