"""`check --cloud` against the real server, with stand-ins that push messages and tasks to it."""

import base64
import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import requests

from loader.cli.check.cloud import access, checking, event_path
from loader.config.files import find_on_disk
from loader.config.loading import load_config
from loader.intake.events.own import PING
from loader.intake.events.parsing import UselessEvent, parse_event
from loader.model.patterns.object_names import WHOLE_BUCKETS
from loader.state.storage.pings import answer_of
from tests.support.fault_proxy import ALWAYS, endpoint
from tests.support.function_server import function_server
from tests.support.http_server import json_reply

TOPIC, QUEUE, CONFIG = "a ping through the topic", "a ping through the queue", "the function runs this config"
SALTED = """files: '*.csv', mode: append, columns: {id: {type: INT64, expr: "LENGTH('${SALT}')"}}"""


@pytest.fixture
def topic(cloud, monkeypatch):
    for name in ("CASES", "ASSUMPTIONS", "TRIALS"):
        monkeypatch.setattr(checking, name, {})
    monkeypatch.setattr(access, "datasets", lambda *_, **__: ())
    monkeypatch.setattr(event_path, "_POLL_SECONDS", 0.05)
    monkeypatch.setenv(
        "LOADER_EVENTS_TOPIC", name := f"projects/{cloud.emulators.project}/topics/{cloud.dataset}"
    )
    monkeypatch.setenv("LOADER_TASKS_QUEUE", cloud.emulators.queue)
    monkeypatch.setenv("LOADER_URL", "http://127.0.0.1:1/")
    monkeypatch.setenv("LOADER_INVOKER", "invoker@example.com")
    monkeypatch.setenv("SALT", "pepper")
    cloud.configure({"items": SALTED, "old": "files: '*.json', mode: append"})
    return name


def notifies(storage, *notifications):
    items = [{"topic": f"//pubsub.googleapis.com/{name}", **rest} for name, rest in notifications]
    storage.on(endpoint("GET", "/notificationConfigs$"), lambda *_: json_reply({"items": items}), ALWAYS)


@contextmanager
def pushing(emulators, topic, server):
    stop = threading.Event()

    def push():
        pushed = len(emulators.pubsub.messages)
        while not stop.wait(0.05):
            for message in emulators.pubsub.messages[pushed:]:
                pushed += 1
                body = {"data": base64.b64encode(message.data).decode(), "messageId": str(pushed)}
                requests.post(f"{server.url}/{topic}", json={"message": body, "subscription": "s"})
            for task in emulators.tasks.take_due(datetime.now(UTC)):
                if task.http_request.url == server.url:
                    server.post(dict(task.http_request.headers), task.http_request.body)

    thread = threading.Thread(target=push)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def path_checks(cloud, status):
    found = cloud("check", "--cloud", "--json", status=status).json["checks"]
    return {it["name"]: (it["state"], it["detail"]) for it in found if it["group"] == "path"}


def test_pings_come_back_and_tell_how_the_configs_differ(cloud, topic, storage, monkeypatch):
    notifies(storage, ("projects/example.com:theirs/topics/x", {}), (topic, {}))
    monkeypatch.setenv("LOADER_BUCKETS", f"{cloud.source}/eu/")
    deployed = {"LOADER_BUCKETS": f"{cloud.source}/eu/,{cloud.source}/us/inner/"}
    with function_server(cloud.root, deployed) as server, pushing(cloud.emulators, topic, server):
        monkeypatch.setenv("LOADER_URL", server.url)
        names = [f"{cloud.source} notifies the topic", TOPIC, QUEUE, CONFIG]
        assert path_checks(cloud, 0) == dict.fromkeys(names, ("ok", None))

        monkeypatch.setenv("SALT", "another")
        monkeypatch.setenv("LOADER_BUCKETS", f"{cloud.source}/eu/inner/,{cloud.source}/us/")
        cloud.configure({"items": f"{SALTED}, max_bad_rows: 3", "new": "files: '*.json', mode: append"})
        state, detail = path_checks(cloud, 1)[CONFIG]

    assert state == "failed"
    expected = (
        "DS.items differs in columns, max_bad_rows; the function lacks DS.new; the function also has DS.old; "
        f"the function's LOADER_BUCKETS does not cover {cloud.source}/us/."
    )
    assert expected.replace("DS", cloud.dataset) in detail
    assert not storage.seen(lambda request: b"pepper" in request.body)
    listing = f"{cloud.emulators.storage_url}/storage/v1/b/{cloud.state_bucket}/o?prefix=staged/"
    assert not requests.get(listing).json().get("items")


def test_a_broken_path_fails_at_each_link(cloud, topic, storage, monkeypatch):
    monkeypatch.setattr(event_path, "PATIENCE", timedelta(seconds=0.1))
    notifies(storage, (topic, {"event_types": ["OBJECT_DELETE"]}), (f"{topic}-other", {}))
    found = path_checks(cloud, 1)
    assert [state for state, _ in found.values()] == ["failed", "failed", "failed", "skipped"]
    assert f"{topic} has a push subscription" in found[TOPIC][1]
    assert "invoker@example.com may invoke" in found[QUEUE][1]


@pytest.mark.parametrize(
    ("watched", "sent", "state", "words"),
    [
        ([""], [{"object_name_prefix": it} for it in ("eu/", "us/o")], "ok", ""),
        ([""], [{"object_name_prefix": it} for it in ("eu/a/", "us/")], "failed", "with BUCKET/eu/, so"),
        (["eu/a/"], [{"object_name_prefix": "eu/a/"}], "ok", ""),
        (["eu/a/", "us/"], [{"object_name_prefix": "eu/a/"}], "failed", "with BUCKET/us/orders, so"),
        (["asia/"], [{}], "warning", "No table takes"),
        ([""], [{"payload_format": "NONE"}], "warning", "JSON"),
    ],
)
def test_notifications_must_cover_the_watched_files(
    cloud, topic, storage, monkeypatch, watched, sent, state, words
):
    monkeypatch.setattr(
        checking, "_run_trials", lambda it, options: event_path.check_event_path(it.invocation, options)
    )
    monkeypatch.setattr(event_path, "_ping", lambda *_: {})
    monkeypatch.setenv("LOADER_BUCKETS", ",".join(f"{cloud.source}/{it}" for it in watched))
    cloud.configure({"items": "files: ['eu/**', 'us/orders*.csv'], mode: append"})
    notifies(storage, *((topic, it) for it in sent))
    found, detail = path_checks(cloud, int(state == "failed"))[f"{cloud.source} notifies the topic"]
    assert found == state and words.replace("BUCKET", cloud.source) in (detail or "")


def test_a_deployed_config_and_its_included_files_compare_equal_to_their_copy_on_disk():
    root, uri = str(Path(__file__).parents[2] / "terraform/tests/fixtures/full"), "gs://source/config/1"
    environ = {"GOOGLE_CLOUD_PROJECT": "acme-data", "ENVIRONMENT": "prod", "STAGE": "prod"}

    def settings(place):
        config = load_config(
            f"{place}/prod/loader.yaml",
            lambda location: Path(location.replace(uri, root)).read_bytes(),
            environ,
            lambda location, pattern: find_on_disk(location.replace(uri, root), pattern),
        )
        return answer_of(config, (), WHOLE_BUCKETS, "0").settings

    assert settings(uri) == settings(root)


@pytest.mark.parametrize("token", ["../tables/d.t/head.json", "", "f" * 65, 7])
def test_a_ping_cannot_name_another_object(token):
    with pytest.raises(UselessEvent, match="ping"):
        parse_event(PING, json.dumps({"ping": token}))
