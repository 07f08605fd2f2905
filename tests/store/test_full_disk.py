"""A store on a small disk of its own, which takes a mount namespace."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

SCRIPT = """
import contextlib, os, pathlib, sys
from structgen.cli import main
from structgen.errors import StorageError
from structgen.store import Store
from tests.support.service import do

home, elsewhere = map(pathlib.Path, (os.environ["STRUCTGEN_HOME"], sys.argv[1]))
do(names=[f"{number} " + "x" * 2_000 for number in range(300)])
try:
    do(names=[f"{number} " + "y" * 2_000 for number in range(1_500)])
except StorageError as error:
    print(error)
with contextlib.suppress(OSError), (home / "filler").open("wb", buffering=0) as filler:
    while True:
        filler.write(bytes(4_096))
with contextlib.closing(Store(home)) as store:
    first = store.runs()[-1].id
assert main(["runs", "--export", first, "-o", str(elsewhere / "out.xlsx")]) == 0
assert main(["runs", "--delete", "all"]) == 0
do()
"""


def test_runs_are_exported_from_a_full_disk_and_deleted(home, tmp_path):
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=12m none "$0" && exec "$@"', home]
    command = [*mounted, sys.executable, "-c", SCRIPT, tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Free some disk space" in done.stdout
    assert (done.stdout.count("Deleted"), (tmp_path / "out.xlsx").exists()) == (2, True)
