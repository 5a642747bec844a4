"""Renders the pages from the Jinja templates in `templates/`. All text from files is escaped."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from loader.intake.arrivals.gaps import MOST_GAPS
from loader.model.wording import counted
from loader.reports.pages import calendars, plots, wording
from loader.reports.pages.overview import MOST_OF_EACH_ALONE, Overview
from loader.reports.pages.sender import MOST_LINES, Letter

DOLLARS_PER_TIB = 6.25
"""BigQuery's list price on demand, in the US."""


def overview_page(overview: Overview) -> str:
    return _environment().get_template("overview.html").render(page=overview)


def letter_page(letter: Letter) -> str:
    return _environment().get_template("letter.html").render(letter=letter)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("loader.reports.pages"),
        autoescape=True,
        finalize=_printed,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style = files("loader.reports.pages").joinpath("templates/style.css").read_text(encoding="utf-8")
    environment.globals.update(
        style=Markup(style),
        style_hash=b64encode(sha256(style.encode()).digest()).decode(),
        MARKS=calendars.MARKS,
        WEEKS=calendars.WEEKS,
        PLOT_WIDTH=plots.WIDTH,
        PLOT_HEIGHT=plots.HEIGHT,
        MOST_COLUMNS=plots.MOST_COLUMNS,
        MOST_GAPS=MOST_GAPS,
        MOST_LINES=MOST_LINES,
        MOST_OF_EACH_ALONE=MOST_OF_EACH_ALONE,
        LONGEST_TEXT=wording.LONGEST_TEXT,
        DOLLARS_PER_TIB=DOLLARS_PER_TIB,
    )
    environment.filters.update(
        shown=wording.shown,
        prose=wording.prose,
        number="{:,}".format,
        counted=counted,
        deliveries=wording.deliveries,
        brief=wording.brief,
        size=wording.size,
        minute=wording.minute,
        dollars=_dollars,
    )
    return environment


def _printed(value: object) -> object:
    """Spells out invisible characters in plain text, as a title or an attribute can hold no markup."""
    return wording.plain(value) if type(value) is str else value


def _dollars(bytes_billed: int) -> str:
    dollars = bytes_billed / 1024**4 * DOLLARS_PER_TIB
    return "under $0.01" if dollars < 0.005 else f"about ${dollars:,.2f}"
