"""Validates the names of tables, which in a config may have captures, and spells them for use in keys."""

import re
from urllib.parse import quote, unquote

from loader.model.patterns.templates import parse_template
from loader.model.values import TableRef

PROJECT = r"(?:[a-z0-9.-]{1,253}:)?[a-z][a-z0-9-]{0,62}"
DATASET = r"[A-Za-z0-9_]{1,1024}"
MAX_ENCODED_LENGTH = 199
"""The limit on a table's percent-encoded name, which is a folder of the state."""
MAX_CAPTURES = 4


def table_name_problem(name: str) -> str | None:
    """Says why the loader cannot use this name for a table, or returns None if it can."""
    if "." not in name:
        return "it names no dataset"
    ref = TableRef.parse(name)
    if ref.project is not None and not re.fullmatch(PROJECT, ref.project):
        return "a project's id has lower-case letters, digits and -"
    if not re.fullmatch(DATASET, ref.dataset):
        return "a dataset's name has letters, digits and _"
    if not re.fullmatch(r"[\w-]([\w -]*[\w-])?", ref.table):
        return "a table's name has letters, digits, _, - and inner spaces"
    if len(encoded_name(name)) > MAX_ENCODED_LENGTH:
        return f"a table's whole name has at most {MAX_ENCODED_LENGTH} characters, fewer outside ASCII"
    return None


def check_table_name(text: str) -> str:
    """Returns the name, which may have captures, or raises ValueError if it cannot name a table."""
    template = parse_template(text)
    if any(capture.format for capture in template.captures) or len(template.captures) > MAX_CAPTURES:
        raise ValueError(f"a table's name takes up to {MAX_CAPTURES} captures, without formats")
    if problem := table_name_problem(template.fill(dict.fromkeys(template.names, "x"))):
        raise ValueError(problem)
    return text


def without_project(name: str, project: str | None) -> str:
    """Leaves out the config's own project, so that each table has one spelling."""
    rest = name.removeprefix(f"{project}.") if project else name
    return rest if "." in rest else name


def outline(name: str) -> str:
    """Returns the name with each capture as a star."""
    template = parse_template(name)
    return template.fill(dict.fromkeys(template.names, "*"))


def encoded_name(table: TableRef | str) -> str:
    """Spells a table's name as one folder in a key of the state."""
    return quote(str(table), safe="")


def decoded_name(folder: str) -> TableRef:
    return TableRef.parse(unquote(folder))
