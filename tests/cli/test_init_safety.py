"""Under the config that `init` writes, a table is as right as under `files` and `mode: append` alone."""

import json
import random

import pytest
import yaml


def csv(header, rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in [header, *rows])


def numbered_from_zero(rng):
    return [csv(["", "ts", "amt"], [(n, f"t{day}", rng.randrange(99)) for n in range(55)]) for day in (1, 2)]


def key_that_repeats(rng):
    header, again = [rng.choice(["id", "order_id", "uuid"]), "sku"], rng.choice([1, 3])
    return [csv(header, [(1, "a"), (2, "b")]), csv(header, [(3, "c"), (again, "d")])]


def number_that_is_a_code(rng):
    code = rng.choice(["02134", "+4915112345678", "12E3"])
    return [csv(["n", "zip"], [(1, 90210)]), csv(["n", "zip"], [(2, code)])]


def number_that_gains_a_fraction(rng):
    return [csv(["id", "amt"], [(1, 3)]), csv(["id", "amt"], [(2, rng.randrange(99) + 0.5)])]


def other_delimiter(rng):
    return [csv(["a", "b"], [(mark, "x")], it) for it, mark in zip(rng.sample(",;|\t", 2), "pq", strict=True)]


def other_decimal_mark(rng):
    later = rng.choice(["1.234", "12.50"])
    return [csv(["n", "amt"], [(1, "1.234,50")], ";"), csv(["n", "amt"], [(2, later)], ";")]


def other_order_of_dates(rng):
    later = rng.choice(["03/04/2025", "01/31/2025"])
    return [csv(["n", "day"], [(1, "31/01/2025")]), csv(["n", "day"], [(2, later)])]


def document_with_a_list(rng):
    return [
        json.dumps({"order_id": n, "customer": "Ada", "lines": [{"id": rng.randrange(2)}]}) for n in (1, 2)
    ]


def envelope_that_gains_data(rng):
    more = rng.choice([{"refunds": [{"id": 9}]}, {"customer": "Ada"}])
    return [json.dumps({"count": 1, "data": [{"id": 1}]}), json.dumps({"data": [{"id": 2}], **more})]


def feed_with_a_wider_key(rng):
    changes = ({"op": "c", "before": None, "after": {"id": 1, "shop": it}} for it in rng.sample("abc", 2))
    return [json.dumps({**it, "source": {"ts_ms": 1, "lsn": n}}) + "\n" for n, it in enumerate(changes)]


FEEDS = [
    numbered_from_zero,
    key_that_repeats,
    number_that_is_a_code,
    number_that_gains_a_fraction,
    other_delimiter,
    other_decimal_mark,
    other_order_of_dates,
    document_with_a_list,
    envelope_that_gains_data,
    feed_with_a_wider_key,
]


@pytest.mark.parametrize("seed", range(2))
def test_a_later_file_fares_as_it_would_with_no_settings(shell, seed):
    rng, samples = random.Random(seed), []
    for feed in FEEDS:
        pattern = rng.choice(["orders_{}", "2025-01-0{}", "2025-01-0{}/part"])
        files = [shell.drop(f"{feed.__name__}/{pattern.format(n)}", it) for n, it in enumerate(feed(rng), 1)]
        samples.append(files[0])
    drafted = shell("init", *samples, "--json").json["tables"]
    bare = {
        it["table"].replace("landing.", "bare."): {"files": it["files"], "mode": "append"} for it in drafted
    }
    config = shell.root / "loader.yaml"
    config.write_text(config.read_text() + "".join(f"  {it}" for it in yaml.safe_dump(bare).splitlines(True)))

    states = {(it["table"], it["file"]): it["state"] for it in shell.run(status=1)["files"]}

    assert len(states) == 4 * len(FEEDS)
    for feed, sample in zip(FEEDS, samples, strict=True):
        assert states[f"landing.{feed.__name__}", f"gs://{sample}"] == "loaded"
        ours, theirs = (
            sorted(map(repr, shell.rows(f"SELECT * FROM {it}.{feed.__name__}"))) for it in ("landing", "bare")
        )
        assert ours == theirs, feed.__name__


def test_a_column_that_takes_anothers_place_keeps_its_own_name(shell):
    shell("init", shell.drop("a/1.csv", "n,net\n1,100\n"), shell.drop("a/2.csv", "n,tax\n2,19\n"))
    shell.run()
    assert shell.rows("SELECT n, net, tax FROM landing.a ORDER BY n") == [(1, 100, None), (2, None, 19)]


@pytest.mark.parametrize("header", ["id,ssn,ssn_no", "card_no,card_number"])
def test_init_does_not_vouch_for_the_twin_of_a_column_that_is_excluded_later(shell, header):
    *_, private, twin = names = header.split(",")
    shell("init", shell.drop("people/a.csv", f"{header}\n{','.join(f'x{it}1' for it in names)}\n"))
    assert twin in shell("plan", "landing/people/a.csv").out
    with (shell.root / "loader.yaml").open("a") as config:
        config.write(f"    exclude: [{private}]\n")
    [file] = shell.run(status=1)["files"]
    assert (file["code"], twin in file["reason"]) == ("likely_rename", True)


def test_init_names_the_lists_for_which_it_drafts_no_table(shell):
    document = {"id": 1} | {f"list{number}": [{"n": 1}] for number in range(7)}
    file = shell.drop("orders/a.ndjson", f"{json.dumps(document)}\n" * 2)
    assert (
        "'list5', 'list6' can be written in the same way" in shell("init", file, "--config", "new.yaml").out
    )
