"""Formats numbers, times and users' text for the HTML pages. The templates use these as filters."""

import re
from datetime import UTC, datetime

from markupsafe import Markup, escape

from loader.model.wording import counted

LONGEST_TEXT = 2000
_UNUSUAL = re.compile("[^ -~]")
_SETTING = re.compile("`[^`<>]+`")
_JOINERS = "\u200c\u200d"
"""These are invisible, but are part of ordinary spelling in Persian, in Indic scripts and in emoji."""


def plain(text: object) -> str:
    """Spells out the characters that cannot be seen, or that would reorder their neighbours."""
    return _UNUSUAL.sub(lambda found: _spelled(found[0]) or found[0], str(text))


def shown(text: object) -> Markup:
    """Escapes text, marks its invisible characters, and keeps its direction from spreading past it."""

    def marked(found: re.Match[str]) -> str:
        spelled = _spelled(found[0])
        return f'<span class="unseen">{spelled}</span>' if spelled else found[0]

    whole = str(text)
    cut = whole if len(whole) <= LONGEST_TEXT else f"{whole[:LONGEST_TEXT]}…"
    html = Markup(_UNUSUAL.sub(marked, str(escape(cut))))
    return html if whole.isascii() else Markup('<bdi dir="ltr">{}</bdi>').format(html)


def prose(text: str) -> Markup:
    """Shows a message with its `settings` as code. The backticks stay, as they may be part of a value."""
    return Markup(_SETTING.sub(r"<code>\g<0></code>", str(shown(text))))


def _spelled(char: str) -> str | None:
    return None if char.isprintable() or char in _JOINERS else char.encode("unicode_escape").decode()


def deliveries(number: int) -> str:
    return counted(number, "delivery", "deliveries")


def brief(number: float) -> str:
    """Writes a number with at most three digits, as in 12.4k."""
    for unit in ("", "k", "M", "B"):
        if number < 999.5:
            return f"{number:.3g}{unit}"
        number /= 1000
    return f"{number:,.0f}T"


def size(number: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if number < 999.5:
            return f"{number:.3g} {unit}"
        number /= 1024
    return f"{number:,.2f} TiB"


def minute(time: datetime) -> str:
    return f"{time.astimezone(UTC).replace(tzinfo=None).isoformat(' ', 'minutes')} UTC"
