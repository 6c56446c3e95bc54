"""Real workers, real signals."""

import os
import signal
import time

import psycopg
import pytest

from tests.support.programs import until
from tests.support.project import is_alive, step

TASKS = """
import ctypes, logging, multiprocessing, os, signal, subprocess, sys, threading, time

def talk(context):
    print("printed")
    print("complained", file=sys.stderr)
    context.logger.warning("warned")
    logging.getLogger(__name__).info("logged")
    subprocess.run(["echo", "from a child"])
    print(context.slot.tzinfo, context.interval_start <= context.interval_end, end="")

def slow():
    print("begun")
    open("slow.pid", "w").write(str(os.getpid()))
    time.sleep(300)

def stuck():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    ctypes.PyDLL(None).sleep(300)  # holds the interpreter lock
    ctypes.PyDLL(None).sleep(300)

def raises():
    raise ValueError("no such customer")

def crashes():
    print("last words")
    ctypes.string_at(0)

def exits():
    os._exit(3)

def quits():
    sys.exit(0)

def leaks():
    os.environ["LEAKED"] = "1"
    os.chdir("/")
    sys.stdout.close()
    threading.Thread(target=time.sleep, args=(300,)).start()

def patches():
    time.time = None

def clean():
    assert "LEAKED" not in os.environ and os.path.exists("tasks.py") and time.time()
    print("clean")

def forks():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(sum(pool.map(abs, [-1, -2])))

def reports(context):
    context.progress(0.5, rows=1e30, fraction="0.5")
    context.warn(ValueError("odd"))

async def awaits():
    open("awaited", "w").close()

def tables(context):
    context.warehouse.write("main.scores", [{"id": 1}, {"id": 2, "score": 0.5}])
    assert context.warehouse.execute("delete from scores where id = $id", {"id": 1}) == 1
    print(context.warehouse.query("select id, score, $slot = $interval_end as now from scores"))
"""
PYTHON = [
    "talk",
    "slow",
    "raises",
    "crashes",
    "exits",
    "quits",
    "patches",
    "clean",
    "forks",
    "awaits",
    "reports",
    "tables",
    "absent",
]
JOBS = """
  stuck: {steps: {it: {python: "tasks:stuck", timeout: 1s}}}
  leaks: {steps: {first: {python: "tasks:leaks"}, then: {python: "tasks:clean", needs: first}}}
  shadowed: {steps: {it: {python: "email:go"}}}
  edited: {steps: {it: {python: "edited:it"}}}
  tree:
    steps:
      it:
        shell: |
          trap '' TERM
          (setsid sh -c 'echo $$ > daemon.pid; exec sleep 300' &)
          sh -c 'echo $$ > child.pid; exec sleep 300'
      never: {shell: touch never, needs: it, when: always}
  background: {steps: {it: {shell: "sleep 300 & echo $! > background.pid"}}}
  parent: {steps: {it: {shell: "echo $PPID"}}}
  hidden: {steps: {it: {shell: "(setsid sleep 300 >/dev/null 2>&1 & echo $! > hidden.pid)"}}}
  script: {steps: {it: {shell: "echo one\\nls /no/such/place\\necho two"}}}
  flood: {steps: {it: {shell: "echo first; seq -f 'line %0100g' 200000; echo last"}}}
  secret: {steps: {it: {shell: "printf 'key s3c'; sleep 0.2; echo r3t/pass and s3c''r3t%2Fpass; exit 1"}}}
  flaky:
    retries: 1
    retry_delay: 0.1s
    steps:
      a: {shell: "echo try $TIDEMILL_ATTEMPT; test $TIDEMILL_ATTEMPT = 2"}
      b: {shell: "true", needs: a}
  runaway:
    steps:
      it: {sql: "create table half as select 1; create table big as select count(*) from range(1000000000000)"}
  unmade: {steps: {it: {sql: "create table half as select 2 as n"}}}
connections:
  db: {kind: postgres, url: "postgresql://me:s3cr3t%2Fpass@127.0.0.1/none"}
"""


@pytest.fixture(scope="module")
def served(module_project):
    project = module_project
    simple = "".join(f'  {name}: {{steps: {{it: {{python: "tasks:{name}"}}}}}}\n' for name in PYTHON)
    project.define(f"jobs:\n{simple}{JOBS}")
    project.write("tasks.py", TASKS)
    yield project.up()


def log_of(project, run):
    lines = project("logs", run["id"]).stdout.splitlines()
    return [line if line.startswith("──") else line.partition(" ")[2] for line in lines]


def test_all_output_reaches_the_log_in_order(served):
    assert log_of(served, served.run("talk"))[1:] == [
        "OUT printed",
        "ERR complained",
        "WARN warned",
        "INFO logged",
        "OUT from a child",
        "OUT UTC True",
    ]


def test_the_log_is_live_and_a_killed_worker_is_an_interruption(served):
    run = served.trigger("slow")
    pid = until(lambda: served.read("slow.pid"))
    assert "OUT begun" in served("logs", run).stdout
    os.kill(int(pid), signal.SIGKILL)
    failed = served.ended(run)
    assert (failed["status"], failed["cause"]) == ("failed", "interrupted")
    assert "interrupted" in failed["error"]


def test_an_exception_shows_on_the_run_the_step_and_in_the_log(served):
    run = served.run("raises")
    assert run["error"] == f"it: {step(run, 'it')['error']}"
    assert step(run, "it")["error"].startswith("ValueError: no such customer (tasks.py, line ")
    assert 'ERROR     raise ValueError("no such customer")' in log_of(served, run)


def test_a_missing_function_is_named(served):
    assert "has no function 'absent'" in served.run("absent")["error"]


def test_a_step_that_crashes_exits_or_leaks_harms_no_other(served):
    crashed = served.run("crashes")
    assert "crashed (Segmentation fault)" in crashed["error"]
    assert {"OUT last words", "OUT Fatal Python error: Segmentation fault"} <= set(log_of(served, crashed))
    assert "exited with status 3" in served.run("exits")["error"]
    assert [served.run(job)["error"] for job in ("quits", "leaks", "patches", "clean")] == [None] * 4


def test_a_step_may_fork_or_be_async(served):
    assert log_of(served, served.run("forks"))[1:] == ["OUT 3"]
    served.run("awaits")
    assert (served.folder / "awaited").exists()


def test_a_step_reads_and_writes_the_warehouse(served):
    assert log_of(served, served.run("tables"))[1:] == ["OUT [{'id': 2, 'score': 0.5, 'now': True}]"]


def test_a_file_in_the_project_does_not_stand_in_for_a_library_in_other_steps(project):
    project.define("jobs: {job: {steps: {it: {sql: select 1}}}}")
    project.write("pyarrow.py", "raise SystemError")
    assert project.up().run("job")["error"] is None


def test_edited_code_runs_next_time_even_with_the_same_size_and_date(served):
    served.write("edited.py", "import helper\ndef it(): open('answer', 'w').write(helper.ANSWER)")
    for answer in "ab":
        os.utime(served.write("helper.py", f"ANSWER = '{answer}'"), (1e9, 1e9))
        served.run("edited")
        assert served.read("answer") == answer


def test_a_step_stuck_in_a_call_is_stopped_from_outside(served):
    stuck = served.trigger("stuck")
    assert served.run("clean")["status"] == "succeeded"
    run = served.ended(stuck)
    assert (run["status"], run["cause"]) == ("failed", "timed_out")
    assert "timed out after 1s" in log_of(served, run)[-1]


def test_cancel_ends_the_whole_tree_before_the_run_is_called_cancelled(served):
    run = served.trigger("tree")
    pids = [until(lambda name=name: served.read(f"{name}.pid")) for name in ("daemon", "child")]
    served.post(f"/runs/{run}/cancel")
    cancelled = served.ended(run)
    until(lambda: not any(map(is_alive, pids)), seconds=5)
    assert [cancelled["status"], *(each["status"] for each in cancelled["steps"])] == ["cancelled"] * 3
    assert not (served.folder / "never").exists()


def test_what_a_shell_step_leaves_in_the_background_ends_with_it(served):
    assert served.run("background")["status"] == "succeeded"
    until(lambda: not is_alive(served.read("background.pid")), seconds=5)


def test_a_shell_step_s_worker_serves_again_only_if_nothing_was_left_behind(served):
    assert log_of(served, served.run("parent"))[1:] == log_of(served, served.run("parent"))[1:]
    served.run("hidden")
    until(lambda: not is_alive(served.read("hidden.pid")), seconds=10)


def test_each_line_of_a_script_must_succeed(served):
    run = served.run("script")
    assert "exited with status 2: ls: cannot access '/no/such/place'" in run["error"]
    assert "OUT two" not in log_of(served, run)


def test_a_long_log_keeps_its_head_and_its_tail(served):
    lines = log_of(served, served.run("flood"))
    assert (lines[1], lines[-1], lines[-2][-6:]) == ("OUT first", "OUT last", "200000")
    assert sum("is left out here" in line for line in lines) == 1
    assert 60_000 < len(lines) < 95_000


def test_a_secret_is_masked_even_when_it_arrives_in_pieces(served):
    assert served.run("secret")["error"].endswith("key ••• and •••")
    files = [path for path in (served.folder / ".tidemill").rglob("*") if path.is_file()]
    assert not [path for path in files if b"s3cr3t" in path.read_bytes()]


def test_each_attempt_keeps_its_log(served):
    run = served.run("flaky")
    assert (run["status"], [each["attempts"] for each in run["steps"]]) == ("succeeded", [2, 1])
    assert [line for line in log_of(served, run) if "OUT try" in line or "── a" in line] == [
        "── a, attempt 1: failed",
        "OUT try 1",
        "── a, attempt 2: succeeded",
        "OUT try 2",
    ]


def test_cancel_stops_a_warehouse_query_and_rolls_it_back(served):
    served.post("/sql", json={"sql": "select 1"})
    run = served.trigger("runaway")
    [server] = served.processes("tidemill.warehouse.server")
    before = server.cpu_times().user
    until(lambda: server.cpu_times().user > before + 1)
    served.post(f"/runs/{run}/cancel")
    assert served.ended(run)["status"] == "cancelled"
    assert served.run("unmade")["error"] is None
    assert served.post("/sql", json={"sql": "from half"}) == [{"n": 2}]


def test_cancel_stops_a_postgres_query_and_rolls_it_back(project, postgres_url):
    project.define(f"""
        connections: {{db: {{kind: postgres, url: "{postgres_url}"}}}}
        jobs: {{slow: {{steps: {{it: {{sql: "create table half (); select pg_sleep(60)", connection: db}}}}}}}}
    """)
    with psycopg.connect(postgres_url, autocommit=True) as db:

        def sleeping():
            return db.execute("select from pg_stat_activity where wait_event = 'PgSleep'").fetchall()

        command = project.start("run", "slow")
        until(sleeping)
        assert project("cancel", 1).stdout == "Run 1 of slow is cancelled.\n"
        time.sleep(0.2)
        assert not sleeping()
        assert db.execute("select to_regclass('half')").fetchone() == (None,)
    assert command.wait() == 1


def test_progress_and_warnings_of_any_type_do_not_upset_the_scheduler(served):
    run = served.run("reports")
    assert (run["status"], run["warnings"]) == ("succeeded", ["it: odd"])
    assert "met a fault" not in served.log


def test_a_file_with_the_name_of_a_loaded_module_is_explained(served):
    file = served.write("email.py", "def go(): pass")
    error = served.run("shadowed")["error"]
    file.unlink()
    assert error == "it: Python has a module of its own named email. Rename email.py."
