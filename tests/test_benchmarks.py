import subprocess
import sys
from pathlib import Path

from tests.support.programs import find_program

COMPARE = Path(__file__).parents[1] / "benchmarks" / "compare.py"


def test_a_tiny_benchmark_runs():
    find_program("initdb", "postgresql", *Path("/usr/lib/postgresql").glob("*/bin"))
    command = [sys.executable, COMPARE, "--tiny", "--alone", "chain", "merge", "models"]
    table = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = [line.split(" | ") for line in table.splitlines() if line.startswith("|")][2:]
    assert len(rows) == 7
    assert all(float(figure) > 0 and int(megabytes) > 0 for _, figure, megabytes, *_ in rows)
