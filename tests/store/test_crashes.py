import json
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.support.jobs import until
from tests.support.service import SAMPLED

ROOT = Path(__file__).parents[2]


class Command:
    """`structgen run` over 600 names, in a process of its own."""

    def __init__(self, folder, store):
        self.names = [f"name {number}" for number in range(600)]
        self.log, self.output, self._store = folder / "log", folder / "out.jsonl", store
        (folder / "in.txt").write_text("\n".join(self.names))
        (folder / "job.toml").write_text(SAMPLED.dumps())
        self._arguments = [self.log, "run", folder / "in.txt", "--recipe", folder / "job.toml", "-o", self.output]

    def start(self, **options):
        self.log.write_text("")
        command = [sys.executable, "-m", "tests.support.slow_cli", *self._arguments]
        return subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True, **options)

    def asked(self):
        return self.log.read_text().splitlines()

    def stored(self):
        return {
            record["input"]["name"] for info in self._store.runs() for _, record in self._store.open(info.id).records()
        }

    def finish(self):
        stored = self.stored()
        process = self.start()
        assert f"Resuming: {len(stored)} of 600" in process.communicate()[1]
        assert process.returncode == 0
        assert self.asked() == [name for name in self.names if name not in stored]
        assert [json.loads(line)["output"]["name"] for line in self.output.read_text().splitlines()] == self.names


def test_kills_at_random_moments_lose_and_repeat_nothing(store, tmp_path):
    command, chance = Command(tmp_path, store), random.Random(0)
    for kill in [signal.SIGKILL] * 5 + [signal.SIGINT, signal.SIGTERM]:
        before, target = command.stored(), chance.randrange(1, 60)
        process = command.start(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        while len(command.asked()) < target and process.poll() is None:
            time.sleep(chance.random() / 200)
        process.send_signal(kill)
        message = process.communicate()[1]
        assert "Traceback" not in message
        assert ("Repeat the command" in message) == (kill != signal.SIGKILL)
        assert process.returncode == (-kill if kill == signal.SIGKILL else 1)
        assert not before & set(command.asked())
        assert len(command.stored() - before) >= len(command.asked()) - 16
        assert not command.output.exists()
    command.finish()


def test_a_full_disk_is_reported_and_destroys_nothing(store, tmp_path):
    command = Command(tmp_path, store)
    command.output.write_text("earlier")
    process = command.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (900_000, 900_000)))
    message = process.communicate()[1]
    assert process.returncode == 1
    assert "Free some disk space" in message
    assert "Traceback" not in message
    assert command.output.read_text() == "earlier"
    command.finish()


def test_the_same_command_twice_at_once_asks_each_row_once(store, tmp_path):
    command = Command(tmp_path, store)
    (hold := tmp_path / "hold").touch()
    first = command.start()
    until(command.asked)
    second = subprocess.Popen(first.args, cwd=ROOT, stderr=subprocess.PIPE, text=True)
    assert "Waiting for it" in second.stderr.readline()
    hold.unlink()
    for process in (first, second):
        assert "600 of 600 rows valid" in process.communicate()[1]
    assert command.asked() == command.names
