"""A workload of small models, each cached in a table and read by the next."""

from functools import partial

from sitting import Row

ROWS = 1000


def queries(count):
    """A chain in which every fifth also joins an earlier one."""
    yield f"select cast(i as bigint) as id, cast(i % 97 as bigint) as v from range({ROWS}) as t(i)"
    for n in range(1, count):
        join = f" join bench.m{n // 2} as b on a.id = b.id" if n % 5 == 0 else ""
        yield f"select a.id, (a.v + {'b.v' if join else n}) % 1009 as v from bench.m{n - 1} as a{join}"


def expected_sum(count):
    tables = [[i % 97 for i in range(ROWS)]]
    for n in range(1, count):
        tables.append([(v + (tables[n // 2][i] if n % 5 == 0 else n)) % 1009 for i, v in enumerate(tables[-1])])
    return sum(tables[-1])


def models(sitting):
    count = sitting.size(200)
    defined = {f"bench.m{n}": sql for n, sql in enumerate(queries(count))}
    check, expected = f"select sum(v) from bench.m{count - 1}", expected_sum(count)
    ours, peer = sitting.tidemill(), None if sitting.alone else sitting.tool("SQLMesh")
    caches = {name: {"sql": sql, "cache": {}} for name, sql in defined.items()}
    ours.define(models=caches, jobs={"build": {"cache": "bench.*"}})
    with ours.up(), (peer or ours).running():
        if peer:
            sqlmesh = peer.converse("sqlmesh_app.py")
            sqlmesh("define", defined)
        for number in range(sitting.rounds + 1):
            row = Row(f"{count} chained models, {'built again' if number else 'first build'}, s")
            (seconds, rows), megabytes = ours.weigh(partial(ours.run, "build"))
            assert (rows, int(ours.ask(check))) == (count * ROWS, expected)
            sitting.record(row, ours.name, seconds, megabytes)
            if peer:
                (seconds, found), megabytes = peer.weigh(partial(sqlmesh, "build", number, check))
                assert found == expected
                sitting.record(row, peer.name, seconds, megabytes)
