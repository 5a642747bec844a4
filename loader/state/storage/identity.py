"""Records which project a state belongs to, and when it was made."""

from contextlib import suppress
from datetime import datetime

from loader.model.errors import ConfigError, VersionConflict
from loader.model.frozen import frozen
from loader.model.ports import Store
from loader.state.storage import codec

_KEY = "loader.json"


@frozen
class Identity:
    project: str | None
    created: datetime


def claim_state(store: Store, project: str | None, now: datetime) -> Identity:
    """Refuses state of a newer format or of another project, before anything is written to it."""
    while (stored := store.get(_KEY)) is None:
        codec.create(store, _KEY, Identity(project, now))
    identity = codec.value_of(store, _KEY, stored.data, Identity, None)
    if project and identity.project and project != identity.project:
        raise ConfigError(
            f"The state in {store.uri(_KEY).removesuffix(_KEY)} was made for project {identity.project}, "
            f"and the config names {project}. Give each project its own --state."
        )
    # Once this object has the newest format, an older release refuses to start on the state.
    if stored.data != (current := codec.encode(identity)):
        with suppress(VersionConflict):
            store.put(_KEY, current, replacing=stored.version)
    return identity
