"""Reading many documents on several workers, showing a page of one, and converting a workbook."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

from structgen.documents.document import Document, Unreadable
from structgen.documents.files import DocumentFile, Opener
from structgen.documents.kinds import ending
from structgen.documents.worker import Worker
from structgen.errors import InputError
from structgen.machine import cores, free_memory
from structgen.records import Origin
from structgen.settings import Limits

READER = 1  # raise it whenever the same file could give another text

_MOST_WORKERS = 16
_FILES_AHEAD = 16  # for each worker, so that one slow file does not leave the others idle
_PATIENCE = 0.1  # seconds between two looks at `cancel`
_NO_TEXT = "has no text, and none could be recognised in it."

Known = Callable[[str], tuple[str, Origin] | None]


class Cancelled(InputError):
    """The user stopped the reading."""


class Reading(NamedTuple):
    text: str
    origin: Origin | None  # None if the file could not be opened
    fault: str | None = None


def read_files(
    files: Sequence[DocumentFile], limits: Limits, cancel: threading.Event | None = None, known: Known | None = None
) -> Generator[Reading, None, None]:
    """A reading of each file, in order. Close the iterator to end the workers early."""
    count = max(1, min(len(files), cores(), _MOST_WORKERS, free_memory() // (limits.max_read_mb << 20)))
    idle: queue.LifoQueue[Worker] = queue.LifoQueue()

    def read(file: DocumentFile, digest: str) -> Reading:
        worker = idle.get()
        try:
            return _reading(file, digest, Document(*worker.call("read", file)))
        except Unreadable as error:
            return _reading(file, digest, Document(), str(error))
        finally:
            idle.put(worker)

    def finish(entry: Reading | Future[Reading]) -> Reading:
        while not (cancel and cancel.is_set()):
            with suppress(TimeoutError):
                return entry.result(_PATIENCE) if isinstance(entry, Future) else entry
        raise Cancelled("Reading the documents was stopped.")

    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(count, "structgen-read"))
        opener = stack.enter_context(closing(Opener()))
        for _ in range(count):
            idle.put(stack.enter_context(closing(Worker(limits, max(1, cores() // count)))))
        waiting: deque[Reading | Future[Reading]] = deque()
        for file in files:
            try:
                digest = opener.digest(file)
                waiting.append(_recall(file, digest, known) or threads.submit(read, file, digest))
            except Unreadable as error:
                waiting.append(Reading("", None, _fault(file, str(error))))
            if len(waiting) > count * _FILES_AHEAD:
                yield finish(waiting.popleft())
        while waiting:
            yield finish(waiting.popleft())


def render_page(origin: Origin, page: int, limits: Limits) -> bytes | None:
    """A page of the original as JPEG, or None if the file is gone, has changed, or has no such page."""
    file = DocumentFile("", origin["path"], origin.get("member"))
    with closing(Worker(limits)) as worker, suppress(Unreadable):
        return worker.call("draw", file, origin["digest"], page)
    return None


def convert_workbook(file: DocumentFile, limits: Limits) -> bytes:
    """An .xls or .ods file as xlsx."""
    with closing(Worker(limits)) as worker:
        try:
            return worker.call("convert", file)
        except Unreadable as error:
            raise InputError(_fault(file, str(error))) from None


def _recall(file: DocumentFile, digest: str, known: Known | None) -> Reading | None:
    text, origin = (known and known(digest)) or ("", None)
    if not (text and origin and origin["whole"] and origin["reader"] == READER):
        return None
    # The same bytes read differently as a page and as plain text.
    if ending(origin.get("member") or origin["path"]) != ending(file.member or file.path):
        return None
    pages = [(start, number) for start, number in origin["pages"]]
    uncertain = [(start, end, certainty) for start, end, certainty in origin["uncertain"]]
    return _reading(file, digest, Document(text, pages, uncertain, list(origin["notes"])))


def _reading(file: DocumentFile, digest: str, document: Document, problem: str | None = None) -> Reading:
    origin = Origin(
        column="text",
        digest=digest,
        reader=READER,
        whole=True,
        path=file.path,
        pages=document.pages,
        uncertain=document.uncertain,
        notes=document.notes,
    )
    if file.member is not None:
        origin["member"] = file.member
    return Reading(document.text, origin, None if document.text else _fault(file, problem or _NO_TEXT))


def _fault(file: DocumentFile, problem: str) -> str:
    return file.name + ("" if problem.startswith(",") else " ") + problem
