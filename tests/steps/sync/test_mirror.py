"""Whatever happens at the source, and wherever a sync dies, the next sync leaves the target equal to it."""

import itertools
from contextlib import contextmanager, suppress
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from tidemill.core.errors import Conflict
from tidemill.steps.sync.destinations import Destination

STAGES = ["t.fetch", "t.enrich", "t.transfer"]
ids = st.integers(0, 6)
events = st.one_of(
    # The clock may stand still, for ties, and a commit may be up to the lookback late.
    st.tuples(st.just("write"), ids, st.integers(0, 2), st.integers(0, 3)),
    st.tuples(st.just("delete"), ids),
    st.tuples(st.sampled_from(["sync", "die after fetch", "die before commit", "die after commit", "retry old"])),
)


class Died(BaseException):
    pass


@contextmanager
def dying_before_commit():
    save = Destination.save

    def die(self, *args, **kwargs):
        save(self, *args, **kwargs)
        raise Died

    with patch.object(Destination, "save", die), suppress(Died):
        yield


def test_the_target_ends_up_equal_to_the_source(each_target):
    sync, clock, values = each_target, [10], itertools.count()
    sync.do("create table t (id integer primary key, v integer, n integer)")
    sync.define(mode="merge", key="id", cursor="n", lookback=3, allow_mass_delete=True)
    unfinished = []

    def mirrored():
        return sync.rows() == sync.session.execute("select * from t order by id").fetchall()

    @settings(max_examples=4 if "warehouse" in sync.connections else 15)
    @given(st.lists(events, min_size=8, max_size=16))
    def check(history):
        for event, *details in history:
            if event == "write":
                number, tick, late = details
                clock[0] += tick
                sync.do(f"replace into t values ({number}, {next(values)}, {clock[0] - late})")
            elif event == "delete":
                sync.do(f"delete from t where id = {details[0]}")
            elif event == "sync":
                sync.run()
                assert mirrored()
            elif event == "retry old":
                with suppress(Conflict, IndexError):
                    sync.run(again=unfinished.pop(), only=STAGES[2:])
            else:
                unfinished.append(ran := sync.run(only=STAGES[:2]))
                if event == "die before commit":
                    with dying_before_commit():
                        sync.run(again=ran, only=STAGES[2:])
                elif event == "die after commit":
                    sync.run(again=ran, only=STAGES[2:])
        sync.run()
        assert mirrored()
        assert sync.run().rows == 0

    check()
