"""Sends wake-ups through Cloud Tasks, and messages through Pub/Sub."""

import base64
import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from urllib.parse import quote

from loader.adapters.gcp.calls import call
from loader.adapters.gcp.clients import post_to_pubsub, post_to_tasks
from loader.adapters.gcp.failures import ignoring
from loader.intake.events.own import PING, WAKEUP, event_headers, ping_data, wakeup_data
from loader.model.frozen import frozen
from loader.model.ports import Deadline

# This is the longest that Cloud Tasks allows, so that it never gives up on a drain before the function does.
_DISPATCH_DEADLINE = "1800s"
_ATTRIBUTE_BYTES = 1024


@frozen
class TaskWakeups:
    """Has the function called at a later time, by a task that posts an event to its URL."""

    queue: str
    url: str
    invoker: str
    """The service account as which a task calls the function."""
    deadline: Deadline

    def schedule(self, table: str, at: datetime) -> None:
        self._create(WAKEUP, wakeup_data(table), table, at)

    def ping(self, token: str) -> None:
        """Has the function called now, so that `check --cloud` can see that tasks reach it."""
        self._create(PING, ping_data(token), token, self.deadline.clock.now())

    def _create(self, kind: str, body: bytes, subject: str, at: datetime) -> None:
        when = at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        # The id is a hash, because ids allow few characters, and a common prefix slows a queue down.
        task_id = hashlib.sha256(f"{self.url}\n{subject}\n{when}".encode()).hexdigest()
        task = {
            "name": f"{self.queue}/tasks/{task_id}",
            "scheduleTime": when,
            "dispatchDeadline": _DISPATCH_DEADLINE,
            "httpRequest": {
                "httpMethod": "POST",
                "url": self.url,
                "headers": event_headers(kind, task_id),
                "body": base64.b64encode(body).decode(),
                "oidcToken": {"serviceAccountEmail": self.invoker, "audience": self.url},
            },
        }
        path = f"{self.queue}/tasks"
        with ignoring("duplicate"):
            call(self.deadline, lambda timeout: post_to_tasks(path, {"task": task}, timeout))


@frozen
class PubSubNotifier:
    project: str
    deadline: Deadline

    def publish(self, topic: str, data: bytes, attributes: Mapping[str, str]) -> None:
        """Publishes one message. `topic` is a full name, or the id of a topic in the loader's project."""
        name = topic if topic.startswith("projects/") else f"projects/{self.project}/topics/{topic}"
        message = {
            "data": base64.b64encode(data).decode(),
            # Pub/Sub refuses the whole message for one long value.
            "attributes": {
                key: value.encode()[:_ATTRIBUTE_BYTES].decode(errors="ignore")
                for key, value in attributes.items()
            },
        }
        path = f"{quote(name, safe='/:')}:publish"
        call(self.deadline, lambda timeout: post_to_pubsub(path, {"messages": [message]}, timeout))
