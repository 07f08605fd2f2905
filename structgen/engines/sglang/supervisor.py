"""Run a command, and kill our whole process group once it or the parent ends.

Usage: supervisor.py PARENT_PID COMMAND…  It is started as the leader of a new session, and imports nothing of ours.
"""

import os
import signal
import subprocess
import sys
import time


def supervise(parent: int, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        child = subprocess.Popen(command)
        # Polled, since a parent-death signal fires when the starting thread ends, not the process.
        while os.getppid() == parent and child.poll() is None:
            time.sleep(0.2)
        if child.returncode is not None:
            print(f"\nexit status {child.returncode}", flush=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    supervise(int(sys.argv[1]), sys.argv[2:])
