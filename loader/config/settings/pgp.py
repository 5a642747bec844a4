"""Declares `read.pgp`: the keys with which files are decrypted, and their signatures verified."""

from typing import Annotated, ClassVar

from pydantic import SecretStr

from loader.config.settings import values as v
from loader.config.settings.base import Settings, setting
from loader.config.settings.kinds import Text

_Secret = Annotated[v.Unchecked[SecretStr | None], Text("text, normally from a variable", SecretStr)]
"""Text that shows as asterisks wherever settings are printed or hashed."""


class PgpSettings(Settings):
    shorthand: ClassVar = "key"

    key: _Secret = setting(None, "The armoured private key to which files are encrypted.")
    passphrase: _Secret = setting(None, "Unlocks the key. Without a key, it opens the files themselves.")
    signer: _Secret = setting(None, "Armoured public keys, one of which must have signed each file.")
