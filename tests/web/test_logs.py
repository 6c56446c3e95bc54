"""The window on a log."""

import pytest

from tidemill.web.logs import view_log


@pytest.mark.parametrize("log", ["", "\n", "a", "a\nb\n", "a\n\nc", "a\nb\nc\nd\n", "a\nb\nc\nd\n\n", "\n\n\n\ne"])
def test_its_end_is_what_paging_there_gives(log):
    lines = log.splitlines()
    tail, paged = view_log(log, 3), view_log(log, 3, start=max(len(lines) - 3, 0))
    assert [(line.number, line.text) for line in tail.lines] == list(enumerate(lines, 1))[-3:]
    assert tail == paged
