"""The page and the client API, on Gradio."""

import contextlib
import logging
import signal
import threading
import time

from structgen.settings import Settings


def launch(settings: Settings, review: str | None = None) -> None:
    """Serve until Ctrl-C or SIGTERM. The page answers while the model loads.

    With `review`, the server listens on loopback, and the address that it prints opens that stored run.
    """
    from structgen.ui.server import serve

    log = logging.getLogger("structgen")
    if not log.hasHandlers():
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), serve(settings, review=review) as url:
        print(f"structgen is at {url}", flush=True)
        while True:
            time.sleep(3600)  # On Windows, Ctrl-C interrupts a sleep but not a wait on a lock.
