"""Seeds and fingerprints that depend on content alone."""

import hashlib
import json

_BUFFER_TYPES = bytes, memoryview
_encode_json = json.JSONEncoder(sort_keys=True).encode


def derive_seed(seed: int, *steps: int | str) -> int:
    """Return a 31-bit seed derived from `seed` and `steps`, such as a fold or a member's index."""
    text = ":".join(map(str, (seed, *steps)))
    return int.from_bytes(hashlib.blake2s(text.encode(), digest_size=4).digest()) >> 1


def compute_fingerprint(*parts: object) -> str:
    """Return a 32-digit hex hash of `parts`, which are buffers or JSON-serializable values."""
    digests = [
        hashlib.sha256(
            part if isinstance(part, _BUFFER_TYPES) else _encode_json(part).encode()
        ).digest()
        for part in parts
    ]
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]
