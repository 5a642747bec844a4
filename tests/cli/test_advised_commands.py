"""Nothing advises a command that can lose rows with the option that waives its question or its refusal."""

import ast
import re

from loader.model.faults import FORCE, SKIP, Fault, Remedy
from loader.reports.status.next_steps import file_commands
from loader.state.protocol.deliveries import Verdict
from tests.cli.manual import ROOT

# A usage line puts its options in brackets, and prose names an option outside the command's own backticks.
LOSSY = re.compile(
    r"(?:\bloader\s+|`)(?:undo|migrate|rebuild|retry|erase)\b[^`\n\[]*\s--(?:yes|force)\b.*", re.MULTILINE
)


def texts_of(path):
    """Source is read as its strings, so that a message that spans lines is seen whole."""
    text = path.read_text(encoding="utf-8")
    if path.suffix != ".py":
        return [text]
    nodes = [it for it in ast.walk(ast.parse(text)) if isinstance(it, ast.Constant | ast.JoinedStr)]
    return [it.value if isinstance(it, ast.Constant) else ast.unparse(it) for it in nodes]


def test_no_message_or_page_has_such_a_command():
    folders = [ROOT / name for name in ("loader", "docs", "examples", "terraform")]
    suffixes = (".py", ".md", ".html", ".tf", ".yaml")
    paths = [
        *ROOT.glob("*.md"),
        *(it for folder in folders for it in folder.rglob("*") if it.suffix in suffixes),
    ]
    found = [
        f"{path.relative_to(ROOT)}: {command}"
        for path in paths
        for text in texts_of(path)
        if isinstance(text, str) and "--" in text
        for command in LOSSY.findall(text)
    ]
    assert found == []
    assert LOSSY.search("Start again with `loader rebuild shop.t SOURCE --yes`.")


def test_the_next_step_of_a_held_file_follows_its_remedies_and_is_no_such_command():
    def next_step(code, *commands):
        fault = Fault(code, remedies=tuple(Remedy(command=it) for it in commands))
        return file_commands(Verdict("held", code, faults=(fault,)), "f", lambda *words: " ".join(words))[0]

    assert next_step("out_of_order", SKIP, FORCE) == "plan f --force"
    assert next_step("resent", "retry f --replace", FORCE) == "retry f --replace"
    assert next_step("resent", None, FORCE) == "plan f --force"
    assert next_step("likely_rename", FORCE) == next_step("folder_missing") == "retry f"
