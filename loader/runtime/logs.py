"""Writes log lines as JSON, with the fields that Cloud Logging reads."""

import json
import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from threading import Lock
from typing import Literal

from loader.model.frozen import frozen
from loader.model.ports import Clock

Severity = Literal["INFO", "WARNING", "ERROR"]

# The Functions Framework wraps stdout, and writes a line and its end apart, so threads could mix them.
_writing = Lock()


@frozen
class LogLine:
    time: datetime
    severity: Severity
    event: str
    message: str
    fields: Mapping[str, object]

    def as_json(self) -> str:
        line = {"severity": self.severity, "time": self.time, "message": self.message, "event": self.event}
        known = {name: value for name, value in self.fields.items() if value is not None}
        return json.dumps(line | known, default=datetime.isoformat)


Log = Callable[[LogLine], None]


@frozen
class Logger:
    clock: Clock
    write: Log

    def __call__(self, severity: Severity, event: str, message: str, **fields: object) -> None:
        self.write(LogLine(self.clock.now(), severity, event, message, fields))


def write_to_stdout(line: LogLine) -> None:
    text = line.as_json() + "\n"
    with _writing:
        sys.stdout.write(text)
        sys.stdout.flush()
