import httpx
import pytest

from tests.support.programs import until


@pytest.fixture(scope="module")
def served(module_project):
    project = module_project
    project.define("jobs: {quick: {steps: {it: {shell: 'true'}}}, slow: {steps: {it: {shell: 'sleep 300'}}}}")
    yield project.up()


def anonymous(project, path, **options):
    return httpx.get(project.url + path, trust_env=False, **options)


def test_health_and_the_description_need_no_token_and_all_else_does(served):
    assert anonymous(served, "/healthz").json() == {"status": "ok"}
    assert (
        "/api/v1/workspaces/{workspace}/runs/{id}/cancel" in anonymous(served, "/api/v1/openapi.json").json()["paths"]
    )
    for headers in ({}, {"Authorization": "Bearer tm_wrong"}):
        assert anonymous(served, "/api/v1/workspaces/main/jobs", headers=headers).status_code == 401


def test_it_listens_on_loopback_and_only_under_its_own_name(served):
    assert served.url.startswith("http://127.0.0.1:")
    assert anonymous(served, "/healthz", headers={"Host": "rebound.example"}).status_code == 400


def test_a_member_reads_and_changes_nothing(served):
    run, member = served.trigger("slow"), served.user("member")
    assert [member.get(path).status_code for path in ("/jobs", "/runs", f"/runs/{run}")] == [200] * 3
    assert member.post("/sql", json={"sql": "select 1 as n"}).json() == [{"n": 1}]
    assert member.post("/sql", json={"sql": "create table t (n int)"}).status_code == 403
    for path in (
        "/jobs/quick/runs",
        "/jobs/quick/pause",
        "/jobs/quick/resume",
        f"/runs/{run}/cancel",
        f"/runs/{run}/retry",
    ):
        refused = member.post(path)
        assert (refused.status_code, refused.json()["error"][:26]) == (403, "Only owners and admins can")
    served.user("admin").post(f"/runs/{run}/cancel").raise_for_status()
    assert served.ended(run)["status"] == "cancelled"


def test_both_doors_give_the_same_run(served):
    run = served.run("quick")
    assert run == served.json("show", run["id"])
    assert run["started_by"] == "owner@example.com"


def test_runs_come_in_pages_newest_first(served):
    ids = [served.run("quick")["id"] for _ in range(3)]
    assert [run["id"] for run in served.get("/runs", limit=1, before=ids[2], job="quick")] == [ids[1]]


def test_starts_collapse_into_one_follow_up(served):
    first = served.trigger("slow")
    until(lambda: served.get(f"/runs/{first}")["status"] == "running")
    follow_ups = {served.trigger("slow") for _ in range(3)}
    assert len(follow_ups - {first}) == len(follow_ups) == 1
    for run in (*follow_ups, first):
        served.post(f"/runs/{run}/cancel")
        assert served.ended(run)["status"] == "cancelled"


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/jobs/quikc", 404, "Did you mean 'quick'?"),
        ("/runs/99999999999999999999", 404, "There is no run"),
        ("/runs?limit=0", 422, "limit:"),
        ("/../other/jobs", 404, "no workspace named 'other'"),
    ],
)
def test_errors_have_one_shape(served, path, status, words):
    answer = served.user().get(path)
    assert answer.status_code == status
    assert words in answer.json()["error"]


def test_tokens_and_passwords_are_stored_only_as_hashes(served):
    token = served.user().headers["Authorization"].removeprefix("Bearer ")
    stored = b"".join(path.read_bytes() for path in (served.folder / ".tidemill").glob("state.db*"))
    assert token.encode() not in stored
    assert b"correct horse" not in stored


def test_versions_trials_caches_and_usage(served):
    owner = served.user("owner")
    first, second = ({"steps": {"it": {"sql": f"select {n}"}}} for n in (1, 2))
    for definition in (first, second):
        owner.put("/definitions/jobs/edited", json={"definition": definition}).raise_for_status()
    assert [each["definition"] for each in served.get("/jobs/edited/versions")] == [second, first]
    assert [each["id"] for each in served.get("/jobs/edited/versions", before=2)] == [1]

    assert owner.post("/sql/test?limit=2", json={"sql": "from range(9) t(n)"}).json() == [{"n": 0}, {"n": 1}]
    assert (
        "Nothing was kept" in owner.post("/sql/test", json={"sql": "create table tried (n int)"}).json()[0]["outcome"]
    )
    assert owner.post("/sql", json={"sql": "from tried"}).status_code == 400

    model = {"sql": "select 1 as n", "cache": {}}
    owner.put("/definitions/models/misc.one", json={"definition": model}).raise_for_status()
    assert served.get("/caches") == {}
    owner.post("/sql", json={"sql": "refresh cache misc.one"}).raise_for_status()
    assert served.get("/caches")["misc.one"]["behind"] == []

    served.run("quick")
    assert served.get("/usage")["quick"] > 0
    assert served.get("/usage", month="2001-01-15") == {}
