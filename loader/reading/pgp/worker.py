"""The process that decrypts one message. It is run as a script, and imports nothing of the loader.

Its input is a line of JSON with the keys and the message's first bytes, and then the whole message. Its
output is the plaintext. If it fails, its last line of errors is JSON that names the step and the cause.
"""

import base64
import json
import re
import sys

import pysequoia
from pysequoia.packet import Packet, PacketPile, Tag


def _without_armour(head: bytes) -> bytes:
    if b"-----BEGIN PGP" not in head:
        return head
    text = b"".join(re.findall(rb"(?m)^([A-Za-z0-9+/]+)=*\s*$", head))
    return base64.b64decode(text[: len(text) // 4 * 4])


def _key_for_message(armoured: str, head: bytes) -> pysequoia.Tsk:
    """Returns the key with only the subkey that the message names, as the library tries only the first."""
    keys = pysequoia.Tsk.split_bytes(armoured.encode())
    for key in keys:
        parts: list[list[Packet]] = []
        for packet in PacketPile.from_bytes(bytes(key)):
            if not parts or packet.tag in (Tag.SecretSubkey, Tag.PublicSubkey):
                parts.append([])
            parts[-1].append(packet)
        for part in parts:
            if bytes.fromhex(part[0].key_id or "") in head:
                return pysequoia.Tsk.from_packets(parts[0] if part is parts[0] else parts[0] + part)
    return keys[0]


def main() -> None:
    step = "key"
    try:
        # A buffered read would take the start of the message too.
        with open(0, "rb", buffering=0, closefd=False) as unbuffered:
            given = json.loads(unbuffered.readline())
        key = given["key"] and _key_for_message(given["key"], _without_armour(bytes.fromhex(given["head"])))
        step = "passphrase"
        decryptor = key.decryptor(given["passphrase"]) if key else None
        step = "signer"
        signers = given["signer"] and pysequoia.Cert.split_bytes(given["signer"].encode())
        if given["signer"] and not signers:
            raise ValueError
        step = "message"
        store = (lambda _: signers) if signers else None
        pysequoia.decrypt_file("/dev/stdin", "/dev/stdout", decryptor, store, [given["passphrase"] or ""])
    except BaseException as error:  # A panic in Rust is no Exception.
        # What the library says about a key might quote it.
        cause = str(error).partition("Stack backtrace")[0] if step == "message" else ""
        sys.exit(json.dumps([step, " ".join(cause.split())[:200]]))


if __name__ == "__main__":
    main()
