"""Guesses from an object's name whether it is a part of an export, what it holds, and which file it revises.

The name eu/sales_part-2_v3.csv has the part `part-2` and words such as `eu` and `sales`, and it is a version
of eu/sales_part-2.csv. No setting asks for these guesses, so they may hold a delivery, but never decide which
row wins. `name_dates.py` guesses its date.
"""

import re
from unicodedata import normalize

from loader.model.patterns.word_lists import COUNTED_IN_TIME, REVISIONS, UNITS, is_serial

RANDOM_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<!\d)(?=\d*+[a-f])[0-9a-f]{24,}"
_PART = (
    r"(?<![a-z])(?:part|pt|chunk|shard|segment|split|slice|page)[-_ .]?(?:[mr]-)?(?:\d+|one|two|three)"
    r"|(?<!\d)\d+(?=[-_ ]?of[-_ ]?\d)"
    r"|(?<!\d)0{7}\d{5}(?!\d)"  # BigQuery's exports.
    r"|(?<![^/])\d{4}_part_\d+"  # Redshift's.
    r"|(?<![^/])0\d{5}_\d+(?!\d)"  # Hive's.
    r"|_\d{1,2}_\d{1,3}_\d(?=\.)"  # Snowflake's.
)
_ENDINGS = r"\.\w+(?:\.(?:gz|bz2|xz|zst|zip|gpg|pgp))*$"
_LABELLED_NUMBER = r"([^\W\d_]{2,})[-_ =#]{0,2}(?=\d{1,5}(?![^\W_]|[-_.]\d\d(?!\d)))0*(\d+)"
"""Matches a word and the short number after it, as in `store_07`, unless the number starts a date."""
_VERSION_MARK = (
    rf"(?<=[^/])[-_ .]{{1,3}}\(?"
    rf"(?:(?:v|ver|version|rev|revision)[-_ .]?\d{{1,3}}|(?:{'|'.join(REVISIONS)})\d?)\)?"
    r"(?![^\W_])"
)


def part_in(name: str) -> tuple[str, str] | None:
    """Splits a name such as export/part-00001.csv into the text before its part number, and that number."""
    found = re.compile(_PART, re.IGNORECASE | re.ASCII).search(name, name.rfind("/") + 1)
    return (name[: found.start()], found[0]) if found else None


def without_version(name: str) -> str:
    """Returns the name without marks of a version, so a_v2.csv and a (final).csv both give a.csv."""
    return re.sub(_VERSION_MARK, "", name, flags=re.IGNORECASE)


def words_in(name: str) -> set[str]:
    """Returns the words of a path that say what the file holds, and a unit's number, as in `store_7`.

    Its extension is left out, and so is all that only tells one delivery from the next: other numbers, dates,
    ids, words such as `final`, and a file's name of one letter, as in a.csv and b.csv.
    """
    text = re.sub(r"(?<![^/])[a-z]\d*$", "", _plain(name))
    runs = re.findall(r"[^\W_]+", text)
    ids = {it for it in runs if re.search(r"\d\D+\d|^(?=.*\d)[0-9a-f]{6,}$", re.sub(r"\dt\d", "", it))}
    words = {word for it in runs if it not in ids for word in re.findall(r"\D+", it) if not is_serial(word)}
    return words | units_in(name)


def units_in(name: str) -> set[str]:
    """Returns the numbers of things that exist side by side, as in store_7.csv."""
    return {number for label, number in re.findall(_LABELLED_NUMBER, _plain(name)) if label in UNITS}


def numbers_in(name: str) -> set[str]:
    """Returns the numbers that may count either deliveries or the parts of one, as in orders_2.csv."""
    labelled = re.findall(_LABELLED_NUMBER, _plain(name))
    return {number for label, number in labelled if not (is_serial(label) or label in COUNTED_IN_TIME)}


def _plain(name: str) -> str:
    """Returns the name in lower case, without its extension and any random ids."""
    return re.sub(RANDOM_ID, "~", re.sub(_ENDINGS, "", normalize("NFC", name).lower()))
