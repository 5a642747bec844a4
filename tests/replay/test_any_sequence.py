"""The table is a function of its files and its config, whatever was loaded, undone, resent or migrated.

This plays the settings that `model.py` lacks, against a fresh load.
RESTATING_SEEDS plays more seeds than the default.
"""

import json
import os
from contextlib import closing
from random import Random

import pytest

from loader.model.sql.statements import TARGET, columns, select
from loader.model.values import TableRef
from loader.planning.modes.target import any_partition
from loader.replay.requests import Migrate
from tests.support.project import Project

pytestmark = pytest.mark.full_size

TABLE = "shop.t"
DELETES = {"key": ["id"], "delete_when": "$input.n = 0"}
SNAPSHOT = {"key": ["id"], "snapshot": True, "max_delete_percent": 100}
SCOPED = {"scope": ["part"], "path_columns": ["part"]}
MODES = {
    "append": {"mode": "append", "columns": {"source": {"expr": "$input._file"}}},
    "replace by scope": {"mode": "replace", "max_delete_percent": 100, **SCOPED},
    "upsert by version": {"mode": "upsert", **DELETES, "order_by": ["n"], "missing_columns": "clear"},
    "upsert snapshots": {"mode": "upsert", **SNAPSHOT, **SCOPED},
    "soft snapshots": {"mode": "upsert", **SNAPSHOT, "soft_delete": "gone"},
    "scd2 snapshots by scope": {"mode": "scd2", **SNAPSHOT, **SCOPED, "history": {"inclusive_end": True}},
    "identity expression": {"mode": "delete_insert", "identity": "MOD(id, 2)"},
    "sql": {
        "mode": "sql",
        "sql": "INSERT INTO $target (id, n) SELECT id, n + (SELECT COUNT(*) FROM $target) FROM $input",
    },
}
TWEAKS = [
    {},
    {"where": "$input.id != 2"},
    {"columns": {"code": "STRING"}},
    {"columns": {"twice": {"expr": "2 * $input.n"}}},
    {"columns": {"label": {"type": "INT64", "aliases": ["code"]}}, "types": False},
    {"exclude": ["code"], "types": False},
    {"partition_by": {"column": "id", "range": [0, 10, 2]}},
]


def config_of(mode, tweak):
    declared = {"id": "INT64", "n": "INT64", **({"code": "INT64"} if tweak.get("types", True) else {})}
    typed = declared | mode.get("columns", {}) | tweak.get("columns", {})
    own = {"files": "{part}/{day}.csv", "as_of": "{day}", "resent": "replace", **mode, **tweak}
    own = {name: value for name, value in own.items() if name != "types"} | {"columns": typed}
    # The random files share days, and come in any order.
    defaults = {"allow": ["likely_part", "out_of_order"]}
    return json.dumps({"defaults": defaults, "tables": {TABLE: own}})


def some_rows(random, may_lack):
    # Few values, so that neighbouring files often agree.
    ids = random.sample(range(1, 4), random.randint(1, 3))
    if may_lack and random.random() < 0.2:
        return "id,n\n" + "".join(f"{id_},{random.randrange(3)}\n" for id_ in ids)
    return "id,n,code\n" + "".join(
        f"{id_},{random.randrange(3)},00{random.randrange(5) // 4}\n" for id_ in ids
    )


def contents(project):
    spec = project.warehouse.table(TableRef.parse(TABLE)).spec
    names = sorted(field.name for field in spec.fields)
    rows = project.rows(select(columns(TARGET, names), f"{TABLE} AS {TARGET}", any_partition(spec)))
    return {field.name: field.type for field in spec.fields}, spec.partitioning, sorted(rows, key=repr)


@pytest.mark.parametrize("seed", range(int(os.environ.get("RESTATING_SEEDS", "1"))))
@pytest.mark.parametrize("name", MODES)
def test_the_table_is_what_a_fresh_load_of_the_remaining_files_gives(tmp_path, name, seed):
    random, mode, tweak = Random(f"{name} {seed}"), MODES[name], {}
    # Files arrive late only in a mode for which that makes no difference, and then they have every column.
    in_order = name == "sql" or random.random() < 0.5
    days = list(range(1, 9)) if in_order else random.sample(range(1, 9), 8)
    changes = random.sample(["undo", "resend", "load", "migrate", "undo", "load"], 6)
    remaining, story = {}, [f"in order: {in_order}"]
    with closing(Project(tmp_path / "lived", config_of(mode, tweak))) as project:
        for step in ["load", "load", "load", *changes]:
            if step == "undo":
                file = random.choice(sorted(remaining))
                story.append(f"undo {file}")
                result = project.undo(TABLE, file)
                del remaining[file]
            elif step == "migrate":
                tweak = random.choice(TWEAKS)
                if name == "append" and random.random() < 0.5:
                    mode = {"mode": random.choice(("upsert", "scd2")), **DELETES}
                story.append(f"migrate to {mode} {tweak}")
                project.configure(config_of(mode, tweak))
                result = project.restate(TABLE, Migrate())
            else:
                new = f"{random.choice('ab')}/2025-01-0{days[0]}.csv"
                file = random.choice(sorted(remaining)) if step == "resend" else new
                days, earlier = days[step == "load" :], remaining.get(file)
                while remaining.get(file) == earlier:
                    remaining[file] = some_rows(random, may_lack=in_order and len(story) > 1)
                story.append(f"{step} {file} {remaining[file]!r}")
                project.drop(file, remaining[file])
                assert {it.code for it in project.run()} - {"undone"} == {None}, story
                continue
            assert result.state == "done", (result, story)
        assert project.run() == []
        lived = contents(project)
        assert list(project.invocation().state.store.keys("restating/shop.t/open/")) == []

    with closing(Project(tmp_path / "fresh", config_of(mode, tweak))) as fresh:
        for file, text in remaining.items():
            fresh.drop(file, text)
        assert {it.state for it in fresh.run()} == {"loaded"}
        assert lived == contents(fresh), "\n".join(story)
