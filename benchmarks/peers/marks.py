"""The step that every orchestrator runs: it only notes when it began."""

import os
import struct
import time


def mark():
    file = os.open("marks", os.O_WRONLY | os.O_APPEND)
    os.write(file, struct.pack("d", time.time()))
    os.close(file)


def read(path):
    return sorted(value for (value,) in struct.iter_unpack("d", path.read_bytes()))


def timed(path, steps, trigger):
    """When a run was asked for, when its first and last steps began, and when it was first called a success.

    `trigger` asks for it, and returns a function that says whether it has succeeded.
    """
    path.write_bytes(b"")
    asked = time.time()
    succeeded = trigger()
    while path.stat().st_size < 8 * steps or not succeeded():
        assert time.time() < asked + 120, "the run does not succeed"
        time.sleep(0.005)
    done, marks = time.time(), read(path)
    assert len(marks) == steps, f"{len(marks)} steps ran, not {steps}"
    return asked, marks[0], marks[-1], done
