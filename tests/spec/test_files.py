import pytest

from tests.support.steps import read_project
from tidemill.core.errors import BadInput
from tidemill.spec.files import check_project

STEP = "steps: {it: {shell: 'true'}}"
CLEAN = f'connections:\n  db: {{kind: postgres, url: "${{DB_URL}}"}}\njobs:\n  a:\n    title: Zoë\n    {STEP}\n'


def read(folder, text, **files):
    for name, content in {"tidemill.yaml": text, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_project(folder)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("job:\n  a: 1", 1, "Unknown key 'job'. Did you mean 'jobs'?"),
        (f"jobs:\n  a:\n    {STEP}\n    retrys: 2", 4, "Did you mean 'retries'?"),
        (f"jobs:\n  a:\n    cron: 0 25 * * *\n    {STEP}", 3, "has a bad hour. Use 0-23."),
        (f"jobs:\n  a:\n    cron: */5 * * * *\n    {STEP}", 3, "needs quotes"),
        (f"jobs:\n  a:\n    timeout: 30\n    {STEP}", 3, "such as 30s"),
        (f"jobs:\n  a:\n    catch_up: last\n    {STEP}", 3, "Did you mean 'latest'?"),
        (f"jobs:\n  a:\n    after: b\n    {STEP}\n  b:\n    after: a\n    {STEP}", 3, "in a circle: a → b → a"),
        ("jobs:\n  a:\n    steps:\n      x: {shell: ls, needs: x}", 4, "in a circle: x → x"),
        ("jobs:\n  a:\n    steps:\n      x:\n        shell: ls\n        needs: [y]", 6, "no step named 'y'"),
        ("jobs:\n  a:\n    steps:\n      x:\n        shel: ls", 5, "Did you mean 'shell'?"),
        ("jobs:\n  a:\n    steps:\n      x: {python: tasks.py}", 4, "write tasks:score"),
        ("jobs:\n  a:\n    sync:\n      from: db\n      tables: [t]", 4, "No connection is named 'db'"),
        ("jobs:\n  a:\n    cron: '@daily'", 2, "Say what this job does"),
        (
            "connections:\n  db:\n    kind: postgres\n    url: ${NO_SUCH_THING}",
            4,
            "add a line NO_SUCH_THING=... to .env",
        ),
        ("connections:\n  db:\n    kind: postgress", 3, "Did you mean 'postgres'?"),
        ("connections:\n  db:\n    kind: embedded", 3, "one embedded warehouse"),
        ("workspace:\n  timezone: berlin", 2, "Did you mean 'Europe/Berlin'?"),
        ("workspace:\n  grid: 7m", 2, "must divide an hour"),
        ("models:\n  sales.daily:", 2, "Write it in models/sales/daily.sql"),
        (f"jobs:\n  a:\n    {STEP}\n  a:\n    {STEP}", 4, "is here twice"),
        ("jobs:\xa0\n  a: 1", 1, "no-break space"),
        ("jobs:\n\ta: 1", 2, "Indent with spaces"),
    ],
)
def test_a_mistake_gives_its_line_and_the_fix(tmp_path, text, line, words):
    with pytest.raises(BadInput) as error:
        read(tmp_path, text)
    assert str(error.value).startswith(f"tidemill.yaml:{line}: ")
    assert words in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(tmp_path, encoding, newline):
    def saved(text):
        return text.replace("\n", newline).encode(encoding)

    files = {".env": saved("DB_URL=postgresql://h/db\n"), "models/m/one.sql": saved("select\n'é'")}
    project = read(tmp_path, saved(CLEAN), **files)
    assert (project.jobs["a"].title, project.models["m.one"].sql) == ("Zoë", "select\n'é'")
    assert project.connections["db"].url == "postgresql://h/db"


def test_another_encoding_is_named_not_guessed(tmp_path):
    with pytest.raises(BadInput, match=r"tidemill.yaml:5: This line is not UTF-8"):
        read(tmp_path, CLEAN.encode("cp1252"))


def test_the_environment_comes_before_dotenv_and_a_variable_stays_text(tmp_path, monkeypatch):
    monkeypatch.setenv("DB_URL", "postgresql://h/x: {${Y}} #")
    assert read(tmp_path, CLEAN, **{".env": "DB_URL=other"}).connections["db"].url == "postgresql://h/x: {${Y}} #"


@pytest.mark.parametrize("title", ["0123", "1.50", "12e3", "2027-01-04", "2027", "no"])
def test_text_that_looks_like_a_number_or_date_stays_as_typed(tmp_path, title):
    assert read(tmp_path, f"jobs:\n  a:\n    title: {title}\n    {STEP}").jobs["a"].title == title


def test_a_variable_in_another_case_is_pointed_out(tmp_path):
    with pytest.raises(BadInput, match="DB_URL is not set, though db_url is"):
        read(tmp_path, CLEAN, **{".env": "db_url=postgresql://h/db"})


def test_job_files_hold_one_job_or_several(tmp_path):
    files = {"jobs/one.yaml": STEP, "jobs/x.yaml": f"two: {{{STEP}}}", "jobs/y.yml": f"jobs:\n  three: {{{STEP}}}"}
    assert list(read(tmp_path, "", **files).jobs) == ["one", "two", "three"]
    with pytest.raises(BadInput, match=r"^jobs/one.yaml:2: cron: "):
        read(tmp_path, "", **{"jobs/one.yaml": f"{STEP}\ncron: nightly"})
    with pytest.raises(BadInput, match=r"^jobs/x.yaml:1: The job 'two' is also in tidemill.yaml"):
        read(tmp_path, f"jobs: {{two: {{{STEP}}}}}")


def test_aliases_that_multiply_are_refused(tmp_path):
    text = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(9))
    with pytest.raises(BadInput, match="aliases included"):
        read(tmp_path, text)


def test_lineage_links_jobs_without_after(tmp_path):
    project = read(
        tmp_path,
        """
        models: {m.live: {sql: select * from raw.t}}
        jobs:
          reads: {steps: {it: {sql: create table copy as select * from m.live}}}
          writes: {steps: {it: {shell: ./load.sh, writes: raw.t, reads: main.copy}}}
        """,
    )
    assert project.upstream == {"reads": ["writes"], "writes": []}


@pytest.mark.parametrize(
    ("table", "meant"),
    [
        *((typed, "raw.orders") for typed in ("raw.odrers", "RAW.order", "rwa.orders", "orders")),
        ("m.dialy", "m.daily"),
        *((typed, None) for typed in ("raw.orders", "m.daily", "raw.offers", "finance.orders", "raw.top")),
    ],
)
def test_check_warns_of_a_table_that_is_nearly_one_of_the_projects(tmp_path, table, meant):
    (tmp_path / "tidemill.yaml").write_text(f"""
        connections: {{db: {{kind: sqlite, path: a.db}}}}
        models: {{m.daily: {{sql: select 1}}, m.top: {{sql: from {table}, cache: true}}}}
        jobs: {{load: {{sync: {{from: db, tables: [Orders]}}}}, build: {{cache: m.top}}}}
    """)
    read = table.lower() if "." in table else f"main.{table}"
    warning = f"The model m.top reads {read}, which no job or model makes. Did you mean {meant}?"
    assert check_project(tmp_path)[1] == ([warning] if meant else [])


def test_check_warns_of_files_that_are_not_read(tmp_path):
    files = dict.fromkeys(["models/m/read.sql", "models/named.sql", "models/flat.sql", "models/m/A.SQL"], "select 1")
    read(tmp_path, "models: {m.named: {file: ./models/named.sql}}", **files, **{"jobs/old/a.yaml": STEP})
    [warning] = check_project(tmp_path)[1]
    assert warning.startswith("jobs/old/a.yaml is not read, nor 2 others. Models go in models/GRAPH/NAME.sql")
