"""Holds the runbook to the codes in the source, and the page on commands to the commands."""

import ast
import re

import typer

from loader.cli.main import application
from loader.model.service_failures import Kind
from loader.planning.schema import private_order
from loader.state.protocol import deliveries, manifests, next_action
from tests.cli.manual import ROOT, page

# Which argument of each call is a code.
CODE_ARGUMENT = {
    **dict.fromkeys(
        ("Rejected", "Fault", "Held", "TableHeld", "DamagedState", "Wait", "_stop_without_storing_hold"), 0
    ),
    **dict.fromkeys(("Verdict", "Standing", "Stop", "stopped"), 1),
    "Story": 4,
}
NAMED_CODES = {
    name: value
    for module in (deliveries, manifests, next_action, private_order)
    for name, value in vars(module).items()
    if name.isupper() and isinstance(value, str)
}
WAITS = {Kind.RETRY, Kind.QUOTA, Kind.BUFFER}


def texts(node):
    named = (NAMED_CODES.get(getattr(it, "id", None)) for it in ast.walk(node))
    found = {it.value for it in ast.walk(node) if isinstance(it, ast.Constant) and isinstance(it.value, str)}
    return found.union(filter(None, named))


def codes_in(tree):
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name(id=name), args=args) if len(args) > CODE_ARGUMENT.get(name, 99):
                yield from texts(args[CODE_ARGUMENT[name]])
            case ast.Call(func=ast.Attribute(attr="Stop" | "_stop_without_storing_hold" as name), args=args):
                yield from (code for it in args[CODE_ARGUMENT[name] :][:1] for code in texts(it))
            case ast.Assign(targets=[ast.Name(id="code") | ast.Tuple(elts=[ast.Name(id="code"), *_])]):
                yield from texts(node.value)
            case ast.Assign(targets=[ast.Name(id="_HOLDS")], value=ast.Dict(values=pairs)):
                yield from (pair.elts[0].value for pair in pairs)


def test_the_runbook_has_one_entry_for_each_code():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "loader").rglob("*.py"))
    codes = {code for tree in trees for code in codes_in(tree) if re.fullmatch("[a-z_]{3,}", code)} | WAITS
    entries = re.findall(r"^\| `([a-z_]+)` \|", page("runbook.md"), re.M)
    assert sorted(entries) == sorted(codes)


def test_every_command_and_option_is_documented():
    text = page("commands.md")
    for name, command in typer.main.get_command(application()).commands.items():
        [usage] = re.findall(rf"^\| \[`loader {name}\b(.*?)`\]", text, re.M)
        options = {(it.secondary_opts or it.opts)[0] for it in command.params if it.opts[0].startswith("--")}
        assert set(re.findall(r"--[\w-]+", usage)) == options - {"--config", "--state", "--json"}


def test_every_json_field_is_documented(shell):
    file = shell.drop("items/a.csv", "id\n1\n")
    commands = [["init", file], ["check"], ["plan", file], ["run", "landing"], ["status"], ["status", file]]
    sections = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## )", page("commands.md"), re.M | re.S))
    for words in commands:
        report = shell(*words, "--json").json
        items = [it for value in report.values() if isinstance(value, list) for it in value]
        fields = {*report, *(name for it in items if isinstance(it, dict) for name in it)}
        text = sections[words[0]] + (sections["run"] if words[0] == "status" else "")
        assert {name for name in fields if not re.search(f'[`"]{name}[`"]', text)} == set()


def prose(path):
    return re.sub(r"```.*?```", "", path.read_text(encoding="utf-8"), flags=re.S)


def anchors(path):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.M)
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    folders = ("docs/**", "examples/*", "terraform", ".")
    links = [
        (path, (path.parent / name if name else path), anchor)
        for folder in folders
        for path in ROOT.glob(f"{folder}/*.md")
        for name, anchor in re.findall(r'(?:\]\(|src="|href=")(?!https?:)([^)"#]*)#?([^)"]*)', prose(path))
    ]
    broken = [
        f"{path.relative_to(ROOT)}: {target.name}#{anchor}"
        for path, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert links
    assert not broken, "\n".join(broken)
