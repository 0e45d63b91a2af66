"""Our messages inside Flower's, and how often to look for one."""

import secrets
import time

from flwr.app import ConfigRecord, RecordDict

MESSAGE_TYPE = "train"
HEARTBEAT_SECONDS = 15  # the SuperLink counts a node as gone after twice this
PART_BYTES = 16 * 2**20  # each part is one HTTP request


def pack(data: bytes) -> RecordDict:
    # Flower stores equal objects once, so one message's deletion could race with another's upload.
    unique = secrets.token_hex(8)
    return RecordDict(
        {
            str(start): ConfigRecord({"bytes": data[start : start + PART_BYTES], "unique": unique})
            for start in range(0, len(data), PART_BYTES)
        }
    )


def unpack(content: RecordDict) -> bytes:
    return b"".join(content[start]["bytes"] for start in sorted(content, key=int))


def pause(idle_since: float, longest: float) -> None:
    """Sleep for a tenth of the time already waited: quick steps stay quick, and long waits cost no CPU."""
    time.sleep(min(longest, max(0.01, (time.monotonic() - idle_since) / 10)))
