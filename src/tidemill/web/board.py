"""The lines between the cells of four columns. Across is in percent, and down in pixels, as in graphs.css."""

from collections.abc import Collection

COLUMNS, ROWS = 4, 6
WIDTH = 21
GAP = (100 - COLUMNS * WIDTH) / (COLUMNS - 1)
HEIGHT, PITCH = 68, 80

# A column and a row.
Cell = tuple[int, int]


def route(source: Cell | None, target: Cell | None, taken: Collection[Cell]) -> str:
    """An SVG path that passes behind no cell. Where one end is out of view, it is a stub at the other."""
    if source is None or target is None:
        cell = source or target
        assert cell
        return f"M{_left(cell) + (WIDTH if source else -GAP / 3):.2f} {_middle(cell)}h{GAP / 3:.2f}"
    x1, y1, x2, y2 = _left(source) + WIDTH, _middle(source), _left(target), _middle(target)
    start = f"M{x1:.2f} {y1}"
    if source[0] < target[0]:
        between = range(source[0] + 1, target[0])
        if not any((column, source[1]) in taken for column in between):
            return f"{start}H{x2 - GAP:.2f}{_bend(x2 - GAP, y1, x2, y2)}"
        if not any((column, target[1]) in taken for column in between):
            return f"{start}{_bend(x1, y1, x1 + GAP, y2)}H{x2:.2f}"
    # Along the gutter between two rows.
    y = y2 + (-PITCH if y1 < y2 else PITCH) // 2
    if source[0] < target[0]:
        return f"{start}{_bend(x1, y1, x1 + GAP, y)}H{x2 - GAP:.2f}{_bend(x2 - GAP, y, x2, y2)}"
    out, back = x1 + GAP / 3, x2 - GAP / 3
    return f"{start}C{out:.2f} {y1} {out:.2f} {y} {x1:.2f} {y}H{x2:.2f}C{back:.2f} {y} {back:.2f} {y2} {x2:.2f} {y2}"


def _left(cell: Cell) -> float:
    return cell[0] * (WIDTH + GAP)


def _middle(cell: Cell) -> int:
    return cell[1] * PITCH + HEIGHT // 2


def _bend(x1: float, y1: int, x2: float, y2: int) -> str:
    half = (x1 + x2) / 2
    return f"C{half:.2f} {y1} {half:.2f} {y2} {x2:.2f} {y2}"
