"""Checks that events reach the deployed function, and that it runs the same config as this command.

A ping is sent through the topic of uploads, and another through the queue of wake-ups. The function answers
each by writing a digest of its config to the state bucket, where this check looks for it.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from functools import partial

from loader.adapters.gcp.messaging import TaskWakeups
from loader.adapters.gcp.objects import upload_notifications
from loader.adapters.gcp.permissions import Need, Resource
from loader.app.invocation import Invocation
from loader.cli.check.cloud.findings import Finding, Unmet, attempt, needs_of
from loader.config.options import Options
from loader.intake.events.own import ping_data
from loader.model.frozen import frozen
from loader.model.ids import new_token
from loader.model.wording import listed
from loader.state.storage.pings import Answer, answer_of, take_answer

PATIENCE = timedelta(seconds=90)
"""How long to wait for an answer. It allows for a cold start, and for a ping that needs a second try."""
_POLL_SECONDS = 1
_MOST_NAMED = 10
_IF_NO_ANSWER = (
    "Look in its logs for `start` and `event_ignored`: it may fail to start, be of an earlier release, "
    "or have another LOADER_STATE. If it was never called, check {advice}"
)


@frozen
class _PingPath:
    """A way to reach the function, with the permissions needed and what to check if no answer comes."""

    name: str
    send: Callable[[str], None]
    needs: tuple[Need, ...]
    advice: str


def check_event_path(invocation: Invocation, options: Options) -> Iterator[Finding]:
    paths = []
    if topic := options.events_topic:
        for bucket in sorted(it for it in invocation.buckets if not invocation.is_folder(it)):
            needs = needs_of(Resource.LANDING_BUCKETS, "storage.buckets.get")
            notifies = partial(_check_notification, invocation, bucket, topic)
            yield attempt("path", f"gs://{bucket} notifies the topic", notifies, needs)
        paths.append(_path_through_topic(invocation, topic))
    else:
        yield Finding("path", "a ping through the topic", "skipped", "LOADER_EVENTS_TOPIC is not set.")
    if tasks := options.tasks:
        queue = TaskWakeups(tasks.queue, tasks.url, tasks.invoker, invocation.time.deadline)
        needs = (
            *needs_of(Resource.QUEUE, "cloudtasks.tasks.create"),
            *needs_of(Resource.INVOKER, "iam.serviceAccounts.actAs"),
        )
        advice = f"that the queue is not paused, and that {tasks.invoker} may invoke {tasks.url}."
        paths.append(_PingPath("a ping through the queue", queue.ping, needs, advice))
    else:
        unset = "LOADER_TASKS_QUEUE, LOADER_URL and LOADER_INVOKER are not set."
        yield Finding("path", "a ping through the queue", "skipped", unset)

    answers: dict[str, Answer] = {}

    def try_path(path: _PingPath) -> Finding:
        return attempt("path", path.name, lambda: answers.update(_ping(invocation, path)), path.needs)

    yield from list(invocation.ports.drainers.map(try_path, paths))
    yield attempt("path", "the function runs this config", partial(_compare_configs, invocation, answers))


def _check_notification(invocation: Invocation, bucket: str, topic: str) -> None:
    """Checks that the bucket tells the topic of every upload that a table wants."""
    sent = upload_notifications(bucket, topic, invocation.time.deadline)
    wanted = [part for it in invocation.router.prefixes() for part in invocation.watched.within(bucket, it)]
    if not wanted:
        raise Unmet(
            "No table takes files under its prefixes in LOADER_BUCKETS. Patterns start at the bucket.",
            "warning",
        )
    if missed := _not_under(wanted, (it.prefix for it in sent)):
        starts = listed([f"gs://{bucket}/{it}" for it in missed], _MOST_NAMED, "; ")
        raise Unmet(
            f"It does not send {topic} an OBJECT_FINALIZE for every name that starts with "
            f"{starts}, so such files wait for the daily sweep. "
            "Apply the Terraform module again, or list only the notified prefixes in LOADER_BUCKETS."
        )
    if not all(it.has_payload for it in sent):
        raise Unmet(
            "A notification has the payload format NONE, and the Functions Framework refuses a pushed "
            "message without data. Unless Eventarc delivers them, replace it with one in the JSON format.",
            "warning",
        )


def _not_under(names: Iterable[str], prefixes: Iterable[str]) -> list[str]:
    starts = tuple(prefixes)
    return [name for name in names if not name.startswith(starts)]


def _path_through_topic(invocation: Invocation, topic: str) -> _PingPath:
    return _PingPath(
        "a ping through the topic",
        lambda token: invocation.ports.notifier.publish(topic, ping_data(token), {}),
        needs_of(Resource.EVENTS_TOPIC, "pubsub.topics.publish"),
        f"that {topic} has a push subscription, whose account may invoke the function.",
    )


def _ping(invocation: Invocation, path: _PingPath) -> dict[str, Answer]:
    token, time = new_token(invocation.random), invocation.time
    invocation.retrier.call(lambda: path.send(token))
    until = time.now() + PATIENCE
    while (answer := take_answer(invocation.state.store, token)) is None:
        if time.now() >= until:
            waited = f"The function did not answer within {PATIENCE.total_seconds():g} s."
            raise Unmet(f"{waited} {_IF_NO_ANSWER.format(advice=path.advice)}")
        time.sleep(_POLL_SECONDS)
    return {token: answer}


def _compare_configs(invocation: Invocation, answers: dict[str, Answer]) -> None:
    if not answers:
        raise Unmet("It needs an answer to a ping.", "skipped")
    for token, theirs in answers.items():
        ours = answer_of(invocation.config, invocation.buckets, invocation.watched, token)
        if differences := listed(list(_differences(ours, theirs)), _MOST_NAMED, "; "):
            raise Unmet(
                f"It runs {theirs.config}, and this check has {ours.config}: {differences}. "
                "Deploy this config, or run the check with the function's config and variables."
            )


def _differences(ours: Answer, theirs: Answer) -> Iterator[str]:
    for table in sorted(ours.settings.keys() | theirs.settings.keys()):
        here, there = ours.settings.get(table), theirs.settings.get(table)
        if here is None or there is None:
            yield f"the function {'lacks' if there is None else 'also has'} {table}"
        elif changed := sorted({setting for setting, _ in here.items() ^ there.items()}):
            names = ", ".join("schema" if it.startswith("schema_") else it for it in changed)
            yield f"{table or 'the top level'} differs in {names}"
    for place in _not_under(ours.watched, theirs.watched):
        yield f"the function's LOADER_BUCKETS does not cover {place}"
