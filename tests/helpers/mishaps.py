"""Processes to kill, and a full disk."""

import errno
import subprocess
import sys
import textwrap

KILLED = 9


def start(code, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8")


def finish(process, code=0):
    printed = process.communicate()[0]
    assert process.returncode == code
    return printed


def no_space(*_):
    raise OSError(errno.ENOSPC, "No space left on device")
