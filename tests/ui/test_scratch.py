import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from structgen.settings import Limits, load_settings
from structgen.ui.scratch import Scratch


def test_unused_files_are_swept_by_age_and_by_size_and_all_go_at_the_end():
    scratch = Scratch(replace(load_settings(), on_space=True, limits=Limits(max_store_mb=1)))

    def put(age, size):
        (file := scratch.new_file("rows.txt")).write_bytes(b"x" * size)
        os.utime(file.parent, (time.time() - age,) * 2)
        return file

    old, used = put(4_000, 1), put(4_000, 1)
    scratch.find(str(used))
    scratch.sweep()
    assert (old.exists(), used.exists()) == (False, True)
    older, newer = put(20, 600_000), put(10, 600_000)
    scratch.sweep()
    assert (older.exists(), newer.exists()) == (False, True)
    scratch.close()
    assert not scratch.folder.exists()


def test_a_killed_servers_files_go_when_the_next_starts_and_a_live_ones_stay(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    killed = (
        "import os; from structgen.settings import load_settings; from structgen.ui.scratch import Scratch; "
        "print(Scratch(load_settings()).new_file('rows.txt').parent, flush=True); os._exit(0)"
    )
    live = Scratch(load_settings())
    left = Path(subprocess.check_output([sys.executable, "-c", killed], text=True).strip())
    assert left.exists()
    Scratch(load_settings()).close()
    assert (left.exists(), live.folder.exists()) == (False, True)
    live.close()
