import os
import time
from dataclasses import replace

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
