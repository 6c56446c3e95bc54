"""Steps a second and dispatch delay with 1, 2 and 4 workers, all on this machine. It needs PostgreSQL and Redis."""

import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import median, quantiles

import psutil

sys.path.append(str(Path(__file__).parents[1]))
import itertools

from tests.support.cluster import WAREHOUSE, Cluster, services

FAN, CHAIN, ROUNDS, SLOTS = 1000, 200, 3, 4
TASKS = """
import time
def nothing(): pass
def nap(): time.sleep(0.1)
def mark():
    with open("../marks", "a") as marks: print(time.time(), file=marks)
"""


def project():
    def fan(task, count):
        return ", ".join(f"s{n}: {{python: 'tasks:{task}'}}" for n in range(count))

    chain = ", ".join(f"s{n}: {{python: 'tasks:mark', needs: [{f's{n - 1}' if n else ''}]}}" for n in range(CHAIN))
    jobs = {"nothing": fan("nothing", FAN), "nap": fan("nap", FAN // 5), "chain": chain}
    return f"connections: {{{WAREHOUSE}}}\njobs:\n" + "".join(f"  {j}: {{steps: {{{s}}}}}\n" for j, s in jobs.items())


def seconds(cluster, server, job):
    run = server.trigger(job)
    while not (
        ended := cluster.state("select status, started, ended from store_run where id = ? and ended > started", run)
    ):
        time.sleep(0.5)
    [(status, started, ended)] = ended
    assert status == "succeeded", status
    return (datetime.fromisoformat(ended) - datetime.fromisoformat(started)).total_seconds()


def measure(cluster, server):
    leader = psutil.Process(server.server.pid)
    seconds(cluster, server, "chain")
    before = sum(leader.cpu_times()[:2])
    rate = FAN / median(seconds(cluster, server, "nothing") for _ in range(ROUNDS))
    cost = (sum(leader.cpu_times()[:2]) - before) / ROUNDS / FAN * 1000
    naps = FAN // 5 / seconds(cluster, server, "nap")
    (cluster.folder / "marks").unlink()
    seconds(cluster, server, "chain")
    marks = [float(line) for line in (cluster.folder / "marks").read_text().split()]
    gaps = [(later - earlier) * 1000 for earlier, later in itertools.pairwise(marks)]
    return f"{rate:,.0f} | {naps:,.0f} | {median(gaps):.1f} | {quantiles(gaps, n=20)[-1]:.1f} | {cost:.2f}"


def main():
    with tempfile.TemporaryDirectory() as folder, services() as running, Cluster(Path(folder), *running) as cluster:
        cluster.write("tidemill.yaml", project())
        cluster.write("tasks.py", TASKS)
        server = cluster.host("server").up()
        print("| Workers | Empty steps/s | 100 ms steps/s | Dispatch, ms | Its p95 | Leader's CPU, ms a step |")
        print("| --- " * 6 + "|")
        for count in range(1, 5):
            cluster.host(f"worker{count}").work(slots=SLOTS)
            if count != 3:
                time.sleep(3)
                print(f"| {count} | {measure(cluster, server)} |", flush=True)


if __name__ == "__main__":
    main()
