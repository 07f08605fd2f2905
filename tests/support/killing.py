"""A process that dies in the middle of its work on the store."""

import subprocess
import sys
from pathlib import Path

_DIE = """
import os, sqlite3, sys

def connect(*arguments, **options):
    connection = plain(*arguments, **options)
    connection.execute("PRAGMA cache_size = 1")  # so that half-done work reaches the file
    connection.set_trace_callback(lambda statement: statement.startswith(sys.argv[1]) and os._exit(9))
    return connection

plain, sqlite3.connect = sqlite3.connect, connect
"""


def kill_at(statement, code):
    """Runs the code until it comes to an SQL statement that begins so."""
    command = [sys.executable, "-c", _DIE + code, statement]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == 9
