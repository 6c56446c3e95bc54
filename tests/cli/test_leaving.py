import subprocess
import sys

PROGRAM = """
import os
from tidemill.cli import main

class Witness:
    def __del__(self, write=os.write):
        write(1, b"taken apart")

witness = Witness()
main()
"""


def test_a_command_leaves_with_its_output_and_without_taking_the_interpreter_apart():
    """One of Arrow's threads, still letting go of a Python file, would abort it now and then."""
    shown = subprocess.check_output([sys.executable, "-E", "-c", PROGRAM, "--version"], text=True)
    assert shown.split()[::2] == ["tidemill"]
