"""Messages of plain values between a worker process and its parent. Unlike a pickle, they cannot run code."""

import marshal
from typing import IO, Any

ALIVE, DONE, REFUSED = "alive", "done", "refused"


def send(stream: IO[bytes], message: Any) -> None:
    packed = marshal.dumps(message)
    stream.write(len(packed).to_bytes(8) + packed)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """None once the other side has gone."""
    size = int.from_bytes(stream.read(8))
    packed = stream.read(size)
    return marshal.loads(packed) if size and len(packed) == size else None
