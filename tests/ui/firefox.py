"""A stock Firefox, driven through Marionette, its built-in WebDriver. Playwright drives only builds of its own."""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.support.jobs import until
from tests.ui.site import free_port

# WebDriver's codes for keys.
ENTER, ESCAPE, PAGE_UP = "\ue007", "\ue00c", "\ue00e"


@contextmanager
def firefox(folder):
    """Downloads land in `folder`."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "This test needs Firefox on PATH."
    port, profile = free_port(), folder / "profile"
    settings = {"marionette.port": port, "browser.download.folderList": 2, "browser.download.dir": str(folder)}
    profile.mkdir(parents=True)
    (profile / "user.js").write_text("".join(f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in settings.items()))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            with until(lambda: _connect(port)) as connection, connection.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()


def _connect(port):
    try:
        return socket.create_connection(("127.0.0.1", port), timeout=90)
    except ConnectionRefusedError:
        return None


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("NewSession")
        self.send("SetWindowRect", width=1360, height=1000)

    def send(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters])
        self._stream.write(f"{len(message)}:{message}".encode())
        self._stream.flush()
        *_, error, result = self._receive()
        assert not error, error
        return result.get("value") if isinstance(result, dict) else result

    def find(self, selector, text=""):
        """Waits for a visible element that holds the text."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .find((node) => node.checkVisibility() && node.textContent.includes(arguments[1]))"""
        return until(lambda: self.send("ExecuteScript", script=script, args=[selector, text]))

    def click(self, selector, text="", times=1):
        node = self.find(selector, text)
        self.send("ExecuteScript", script="arguments[0].scrollIntoView({block: 'nearest'})", args=[node])
        press = [{"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        actions = [{"type": "pointerMove", "origin": node, "x": 0, "y": 0}, *press]
        actions += [{"type": "pause", "duration": 200}, *press] * (times - 1)
        self.send("PerformActions", actions=[{"type": "pointer", "id": "mouse", "actions": actions}])

    def type(self, keys):
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.send("PerformActions", actions=[{"type": "key", "id": "keyboard", "actions": actions}])

    def _receive(self):
        size = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(size)))
