"""Makes the digests and random tokens that go into the names of objects, jobs and tables."""

import hashlib
import json
from random import Random


def digest(*parts: object, length: int = 24) -> str:
    """Returns a stable name for a tuple of strings, numbers and Nones."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:length]


def new_token(random: Random) -> str:
    """Returns a name that nobody else will choose."""
    return f"{random.getrandbits(80):020x}"
