"""Where a job's steps stand. It depends on the graph alone, so everyone sees the same. Measures are as in jobs.css."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from tidemill.core.graph import logical_order, reach, reverse

WIDTH, HEIGHT, ACROSS, DOWN = 176, 68, 220, 88
MARGIN, HEADING, LANE = 20, 32, 16
UNLINKED_ACROSS = 3

Needs = Mapping[str, Sequence[str]]
# A step in its column. In a later column, it is a lane that is kept free for the step's links.
Slot = tuple[str, int]


@dataclass
class Layout:
    # Top left corners.
    places: dict[str, tuple[int, int]] = field(default_factory=dict)
    # An SVG path for each step and one that needs it.
    links: dict[tuple[str, str], str] = field(default_factory=dict)
    # Where the unlinked steps begin, if there are any.
    apart: int | None = None
    width: int = 0
    height: int = 0


def lay_out(needs: Needs) -> Layout:
    layout, needed_by, order = Layout(), reverse(needs), logical_order(needs)
    joined = {name: [*needs[name], *needed_by[name]] for name in order}
    top = HEADING + MARGIN // 2 if any(joined.values()) else 0
    for name in order:
        if joined[name] and name not in layout.places:
            together = reach(joined, [name])
            top = _place({each: needs[each] for each in order if each in together}, top, layout)
    if alone := [name for name in order if not joined[name]]:
        layout.apart, across = top, max(UNLINKED_ACROSS, round(len(alone) ** 0.5 / 1.5))
        for index, name in enumerate(alone):
            row, column = divmod(index, across)
            layout.places[name] = MARGIN + column * ACROSS, top + HEADING + MARGIN // 2 + row * DOWN
    layout.width = max((x for x, _ in layout.places.values()), default=0) + WIDTH + MARGIN
    layout.height = max((y for _, y in layout.places.values()), default=0) + HEIGHT + MARGIN
    return layout


def _place(needs: Needs, top: int, layout: Layout) -> int:
    """Of steps that are linked, in logical order. Returns where the next may begin."""
    column: dict[str, int] = {}
    for name, own in needs.items():
        column[name] = max((column[need] + 1 for need in own), default=0)
    # A step that needs nothing stands just before the first that needs it.
    for name, later in reverse(needs).items():
        if not needs[name]:
            column[name] = min(column[each] for each in later) - 1
    fed_by: dict[Slot, list[Slot]] = {}
    for name, own in needs.items():
        fed_by[name, column[name]] = [(need, column[name] - 1) for need in own]
        for need in own:
            fed_by |= {(need, x): [(need, x - 1)] for x in range(column[need] + 1, column[name])}
    middle = _middles(fed_by, column)
    shift = top + HEIGHT / 2 - min(middle.values())
    y = {slot: round(value + shift) for slot, value in middle.items()}
    for name, own in needs.items():
        layout.places[name] = MARGIN + column[name] * ACROSS, y[name, column[name]] - HEIGHT // 2
        for need in own:
            slots = [*((need, x) for x in range(column[need], column[name])), (name, column[name])]
            layout.links[need, name] = _path([(MARGIN + slot[1] * ACROSS, y[slot]) for slot in slots])
    return max(y.values()) + DOWN - HEIGHT // 2


def _middles(fed_by: dict[Slot, list[Slot]], column: dict[str, int]) -> dict[Slot, float]:
    """Each slot is drawn towards what feeds it, then towards what it feeds, and so on: few lines then cross."""
    columns: dict[int, list[Slot]] = defaultdict(list)
    for slot in fed_by:
        columns[slot[1]].append(slot)
    middle: dict[Slot, float] = {}
    for towards, backwards in ((fed_by, False), (reverse(fed_by), True), (fed_by, False)):
        for x in sorted(columns, reverse=backwards):
            wish = {
                slot: fmean(middle[other] for other in towards[slot]) if towards[slot] else middle.get(slot, 0)
                for slot in columns[x]
            }
            columns[x].sort(key=wish.__getitem__)
            bottom = float("-inf")
            for slot in columns[x]:
                half = (DOWN if column[slot[0]] == x else LANE) / 2
                middle[slot] = max(wish[slot], bottom + half)
                bottom = middle[slot] + half
            pushed = fmean(middle[slot] - wish[slot] for slot in wish)
            for slot in wish:
                middle[slot] -= pushed
    return middle


def _path(points: list[tuple[int, int]]) -> str:
    """Through the left edge of each column."""
    bends = (
        f"H{x1 + WIDTH}C{(half := (x1 + WIDTH + x2) // 2)} {y1} {half} {y2} {x2} {y2}"
        for (x1, y1), (x2, y2) in pairwise(points)
        if y1 != y2
    )
    return f"M{points[0][0] + WIDTH} {points[0][1]}{''.join(bends)}H{points[-1][0]}"
