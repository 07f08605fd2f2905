"""The program of a worker process: it answers requests from standard input, one at a time."""

import hashlib
import os
import queue
import signal
import threading
from typing import IO, Any

from structgen.documents import contents, wire
from structgen.documents.document import Budget, Unreadable
from structgen.documents.files import DocumentFile, Opener
from structgen.settings import Limits

_opener = Opener()


def _read(file: DocumentFile, budget: Budget) -> Any:
    document = contents.read(file.member or file.path, _opener.read(file), budget)
    return document.text, document.pages, document.uncertain, document.notes


def _draw(file: DocumentFile, budget: Budget, digest: str, page: int) -> bytes | None:
    data = _opener.read(file)
    if hashlib.sha256(data).hexdigest() != digest:
        return None
    return contents.draw(file.member or file.path, data, page, budget)


def _convert(file: DocumentFile, budget: Budget) -> bytes:
    from structgen.documents.workbooks import to_xlsx

    return to_xlsx(_opener.read(file), budget)


_TASKS: dict[str, Any] = {"read": _read, "draw": _draw, "convert": _convert}


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library that prints must not break a reply
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[os.fdopen(os.dup(0), "rb"), requests], daemon=True).start()
    # On Windows, loading a library hangs while a thread waits on the standard input.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    limits, threads = requests.get()
    limits = Limits(**limits)
    while True:
        task, file, *arguments = requests.get()
        budget = Budget(limits, threads, lambda: wire.send(replies, (wire.ALIVE, None)))
        try:
            reply = wire.DONE, _TASKS[task](DocumentFile(*file), budget, *arguments)
        except Unreadable as error:
            reply = wire.REFUSED, str(error)
        except MemoryError:
            reply = wire.REFUSED, "needs more memory than this machine has free. Split it, or save it anew."
        except Exception as error:
            reply = wire.REFUSED, f"could not be read ({type(error).__name__}: {error!s:.200})."
        wire.send(replies, reply)
        del reply


def _listen(stream: IO[bytes], requests: "queue.SimpleQueue[Any]") -> None:
    """The input ends when the parent dies, and then this process has to, even in the middle of a file."""
    while (request := wire.receive(stream)) is not None:
        requests.put(request)
    os._exit(0)


if __name__ == "__main__":
    main()
