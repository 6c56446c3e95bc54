"""Where the steps of a job stand."""

import random
from itertools import combinations

from tidemill.web.layout import HEIGHT, WIDTH, lay_out


def test_steps_never_overlap_and_links_run_to_the_right():
    chance = random.Random(1)
    for size in (1, 2, 10, 60, 200):
        needs = {f"s{n}": [f"s{m}" for m in chance.sample(range(n), min(n, chance.randrange(3)))] for n in range(size)}
        layout = lay_out(needs)
        assert layout.places.keys() == needs.keys()
        assert set(layout.links) == {(need, name) for name in needs for need in needs[name]}
        assert all(layout.places[first][0] < layout.places[then][0] for first, then in layout.links)
        assert all(min(place) >= 0 for place in layout.places.values())
        for (x1, y1), (x2, y2) in combinations(layout.places.values(), 2):
            assert abs(x1 - x2) >= WIDTH or abs(y1 - y2) >= HEIGHT
