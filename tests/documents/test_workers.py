import io
import platform
import socket
import subprocess
import sys
import threading
import time
import zipfile

import psutil
import pytest
from PIL import Image

from structgen.documents import render_page
from structgen.settings import Limits
from structgen.tables import Cancelled, open_table
from tests.support.documents import (
    draw_photo,
    write_document,
    write_email,
    write_endless_pdf,
    write_pdf,
    write_photo,
)


def workers(parent=None):
    found = []
    for child in (parent or psutil.Process()).children():
        try:
            found += [child] * ("structgen.documents.child" in child.cmdline())
        except psutil.Error:
            continue
    return found


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def busy_workers(parent=None):
    return [worker for worker in workers(parent) if worker.memory_info().rss > 120 << 20]


@pytest.fixture
def folder(tmp_path):
    for name in "acde":
        write_pdf(tmp_path / f"{name}.pdf", [[f"File {name}"]])
    write_endless_pdf(tmp_path / "b.pdf")
    return tmp_path


def test_a_file_that_eats_memory_costs_its_own_row(folder):
    seen = []
    rows = list(open_table(folder, Limits(max_read_mb=200), progress=lambda *count: seen.append(count)).input_rows())
    assert [row.cells["text"] for row in rows] == ["File a", "", "File c", "File d", "File e"]
    assert rows[1].fault.startswith("b.pdf needs more than 200 MB") and "STRUCTGEN_MAX_READ_MB" in rows[1].fault
    assert seen == [(done, 5) for done in range(6)]
    assert workers() == []


@pytest.mark.parametrize(("harm", "message"), [("kill", "stopped the program"), ("suspend", "takes more than 3 s")])
def test_a_worker_that_crashes_or_hangs_costs_one_row(folder, harm, message):
    threading.Thread(target=lambda: getattr(wait_for(busy_workers)[0], harm)(), daemon=True).start()
    [row] = open_table(folder / "b.pdf", Limits(max_read_seconds=3 if harm == "suspend" else 60)).input_rows()
    assert message in row.fault


def test_reading_can_be_stopped_in_the_middle_of_a_file(folder):
    cancel = threading.Event()
    threading.Thread(target=lambda: wait_for(busy_workers) and cancel.set(), daemon=True).start()
    with pytest.raises(Cancelled):
        open_table(folder, cancel=cancel)
    assert workers() == []


def test_a_worker_ends_with_its_parent(folder):
    script = "import sys, structgen.tables; structgen.tables.open_table(sys.argv[1])"
    with subprocess.Popen([sys.executable, "-c", script, folder / "b.pdf"]) as parent:
        [worker] = wait_for(lambda: busy_workers(psutil.Process(parent.pid)))
        parent.kill()

    def has_ended():
        try:
            assert worker.memory_info().rss < 1 << 30
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    try:
        wait_for(has_ended)
    finally:
        if worker.is_running():
            worker.kill()


def test_a_known_file_is_not_read_again_unless_the_readers_have_changed(tmp_path):
    write_pdf(tmp_path / "old.pdf", [["Real text"]])
    [first] = open_table(tmp_path).input_rows()
    (tmp_path / "old.pdf").rename(tmp_path / "new.pdf")

    def again(**changes):
        stored = {first.origin["digest"]: ("Stored text", first.origin | changes)}
        [row] = open_table(tmp_path, known=stored.get).input_rows()
        assert row.origin == first.origin | {"path": str(tmp_path / "new.pdf")}
        return row.cells["text"]

    assert [again(), again(reader=0), again(whole=False)] == ["Stored text", "Real text", "Real text"]


def test_a_page_of_the_original_is_shown_while_the_file_is_unchanged(tmp_path):
    write_pdf(tmp_path / "a.pdf", [["One"], "0 0 595 842 re f"])
    exif = Image.Exif()
    exif[274] = 6
    draw_photo(["Total 12.85"]).rotate(90, expand=True).save(tmp_path / "b.jpg", exif=exif)
    write_email(tmp_path / "c.eml", "See these.", [tmp_path / "a.pdf", tmp_path / "b.jpg"])
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        archive.write(tmp_path / "c.eml", "in/c.eml")
    [row] = open_table(tmp_path / "d.zip").input_rows()
    assert [number for _, number in row.origin["pages"]] == [1, 2, 3]
    white, black, photo = (Image.open(io.BytesIO(render_page(row.origin, page, Limits()))) for page in (1, 2, 3))
    assert white.getpixel((9, 9)) == (255, 255, 255) and black.getpixel((9, 9)) == (0, 0, 0)
    assert photo.width > photo.height
    assert render_page(row.origin, 4, Limits()) is None
    assert render_page(row.origin | {"digest": "other"}, 1, Limits()) is None
    (tmp_path / "d.zip").unlink()
    assert render_page(row.origin, 1, Limits()) is None


# The kernel kills this process, or any that it starts, at the first call that could reach another one through a socket.
# Unlike a patched `socket` module, that also holds for libraries in C and Rust.
NO_NETWORK = """
import ctypes, platform, struct, sys
calls = {"x86_64": (42, 44, 46, 307), "aarch64": (203, 206, 211, 269)}[platform.machine()]  # connect and the sends
steps = [(0x20, 0, 0, 0), *((0x15, len(calls) - n, 0, call) for n, call in enumerate(calls))]
steps += [(0x06, 0, 0, 0x7FFF0000), (0x06, 0, 0, 0x80000000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
"""


@pytest.mark.skipif(platform.system() != "Linux", reason="seccomp is Linux's")
def test_reading_opens_no_connection_and_leaves_no_trace(tmp_path, monkeypatch):
    folder, home = tmp_path / "in", tmp_path / "home"
    folder.mkdir(), home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("XDG_CACHE_HOME", "ORT_DISABLE_TELEMETRY"):
        monkeypatch.delenv(name, raising=False)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        link = f"http://127.0.0.1:{address[1]}/x"
        (folder / "t.html").write_text(f'<!DOCTYPE html SYSTEM "{link}"><img src="{link}"><p>Total 12.85')
        write_photo(folder / "t.png", ["Total 12.85"])
        for ending in ("pdf", "docx", "eml"):
            write_document(folder / f"t.{ending}", ["Total 12.85"])
        reading = (
            "from structgen.tables import open_table\nprint(sum('12.85' in r['text'] for r in open_table(sys.argv[1])))"
        )
        connecting = f"import socket; socket.create_connection({address})"
        read, connected = (
            subprocess.run([sys.executable, "-c", NO_NETWORK + script, folder], capture_output=True, text=True)
            for script in (reading, connecting)
        )
    assert (read.returncode, read.stdout) == (0, "5\n"), read.stderr
    assert connected.returncode < 0
    assert list(home.iterdir()) == []
