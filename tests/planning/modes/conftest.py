import re
import textwrap

import pytest

from tests.support.analyzer import analyze_queries
from tests.support.project import Project
from tests.support.repository import FULL_SIZE


class Table(Project):
    """A project with the one table d.t, fed by every file. `statements` has the SQL that the loader ran."""

    def __init__(self, root, settings, statements):
        self.statements = statements
        super().__init__(root, settings)

    def configure(self, settings):
        settings = textwrap.dedent(settings)
        files = "" if "files:" in settings else 'files: "**"\n'
        super().configure("tables:\n  d.t:\n" + textwrap.indent(files + settings, "    "))

    def create(self, columns, values=None, options=""):
        self.rows(f"CREATE TABLE d.t ({columns}) {options}")
        if values:
            self.rows(f"INSERT INTO d.t VALUES {values}")

    def send(self, content, name=None, created=None):
        """Loads one file, and returns its outcome. `statements` then has this run's alone."""
        self.statements.clear()
        extension = "json" if content.startswith("{") else "csv"
        self.drop(name or f"{self._drops:03}.{extension}", content.replace(" / ", "\n") + "\n", created)
        outcomes = self.run()
        assert len(outcomes) == 1, self.stops
        return outcomes[0]

    def load(self, content, name=None, created=None):
        outcome = self.send(content, name, created)
        assert outcome.state == "loaded", outcome
        return outcome

    def all(self, columns="*", where="TRUE"):
        rows = self.rows(f"SELECT {columns} FROM d.t WHERE {where}")
        return sorted(rows, key=lambda row: [(value is not None, value) for value in row])

    @property
    def marks(self):
        """The name of the ledger, which holds the marks, from the last run."""
        return re.search(r"`loader_state_ledger`\.`\w+`", "".join(self.statements))[0]

    def marks_were_read(self):
        return any(f"FROM {self.marks}" in sql for sql in self.statements)


@pytest.fixture
def statements(request, monkeypatch):
    """Each statement that the loader runs on the embedded warehouse, once Google's analyzer has passed it."""
    marker = request.node.get_closest_marker("analyzed")
    return analyze_queries(monkeypatch, only_lists=marker and not (marker.kwargs["always"] or FULL_SIZE))


@pytest.fixture
def table(tmp_path, statements):
    """Makes a `Table` from its settings."""
    made = []

    def make(settings):
        made.append(Table(tmp_path / str(len(made)), settings, statements))
        return made[-1]

    yield make
    for project in made:
        project.close()
