"""Gathers the faults of a config, so that one run reports them all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from pydantic import ValidationError

from loader.config.settings.nodes import Line
from loader.model.errors import ConfigError

MAX_REPORTED = 50


class Invalid(ValueError):
    """One or more faults, each with its line."""

    def __init__(self, line: Line, message: str, *more: tuple[Line, str]) -> None:
        super().__init__(message)
        self.faults = [(line, message), *more]


class ConfigFaults:
    """A list of messages, each with its line, that grows as a config is read."""

    def __init__(self) -> None:
        self.found: list[tuple[Line, str]] = []

    def add(self, line: Line, message: str) -> None:
        self.found.append((line, message))

    @contextmanager
    def gathering(self, about: str = "", *, name_fields: bool = True) -> Iterator[None]:
        """Records the faults that the block raises, each prefixed with `about`, and then goes on."""
        try:
            yield
        except Invalid as invalid:
            self._note(invalid, about)
        except ValidationError as error:
            for detail in error.errors():
                # `Settings.written` has reported a missing setting already, with its line.
                if detail["type"] != "missing":
                    names = [part for part in detail["loc"] if name_fields and isinstance(part, str)]
                    self._note(detail["ctx"]["error"], about, *names)

    def _note(self, invalid: Invalid, *about: str) -> None:
        prefix = "".join(f"{name}: " for name in about if name)
        self.found += [(line, prefix + message) for line, message in invalid.faults]

    def raise_any(self) -> None:
        if self.found:
            raise Invalid(*self.found[0], *self.found[1:])


def config_error(location: str, faults: Iterable[tuple[Line, str]]) -> ConfigError:
    ordered = sorted(dict.fromkeys(faults), key=lambda fault: (fault[0].file != location, fault[0]))
    lines = [spelled_out(f"{line}: {message}") for line, message in ordered[:MAX_REPORTED]]
    if len(ordered) > MAX_REPORTED:
        lines.append(f"{location}: and {len(ordered) - MAX_REPORTED} more")
    return ConfigError("\n".join(lines))


def shown(text: str) -> str:
    """Quotes a user's text, and cuts it short enough for a message."""
    return repr(text if len(text) <= 80 else text[:77] + "...")


def suggestion(word: str, allowed: Iterable[str]) -> str:
    by_spelling = {choice.lower(): choice for choice in allowed}
    close = get_close_matches(word[:80].lower(), by_spelling, n=1)
    return f" (did you mean {by_spelling[close[0]]}?)" if close else ""


def spelled_out(message: str) -> str:
    """Writes each character that cannot be seen as its escape, such as `\\t`."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in message)
