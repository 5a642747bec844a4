"""Stores the function's answer to a ping from `check --cloud`.

The check publishes a ping, and waits for the answer to appear in the state. That proves that events reach the
function, and shows whether it runs the same config as the person who asks.
"""

from collections.abc import Collection

from loader.config.settings.top import Config
from loader.model.frozen import frozen
from loader.model.ids import digest
from loader.model.patterns.object_names import WatchedPrefixes
from loader.model.ports import Store
from loader.state.storage import codec


@frozen
class Answer:
    config: str
    """Where the config was read from."""
    settings: dict[str, dict[str, str]]
    """A digest of each setting, under its table's name, or under "" for the top level."""
    watched: tuple[str, ...]
    """Each whole bucket, or each of its prefixes, as gs://bucket/prefix."""


def answer_of(config: Config, buckets: Collection[str], watched: WatchedPrefixes, token: str) -> Answer:
    """Describes a config for the ping with this `token`, so that two configs can be compared.

    The settings may hold secrets, so only their digests leave the function. The token salts them.
    """
    groups = {"": (config, {"tables", "defaults", "include"})} | {
        name: (table, {"variables"}) for name, table in config.tables.items()
    }
    settings = {}
    for name, (group, left_out) in groups.items():
        given = group.model_dump(mode="json", exclude={"source", "lines", *left_out}, exclude_defaults=True)
        settings[name] = {setting: digest(token, value) for setting, value in given.items()}
    places = (f"gs://{bucket}/{prefix}" for bucket in sorted(buckets) for prefix in watched.of(bucket))
    return Answer(config.source, settings, tuple(places))


def store_answer(store: Store, token: str, answer: Answer) -> None:
    codec.create(store, _key(token), answer)


def take_answer(store: Store, token: str) -> Answer | None:
    if answer := codec.load(store, _key(token), Answer):
        store.delete(_key(token))
    return answer


def _key(token: str) -> str:
    # Under staged/, an answer that comes after the check has ended will expire.
    return f"staged/pings/{token}"
