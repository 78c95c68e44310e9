"""One spelling for each function that is linear but for rounding, such as `h//2 + (h+1)//2`.

Such a function is fixed by its value at 0 and by its steps over one period, so a spelling that is
worked out from the steps alone is the same however the function was first written.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple


class Floor(NamedTuple):
    """`factor * ((scale*x + offset) // bottom)`, which is 0 at x = 0."""

    factor: int
    scale: int
    offset: int
    bottom: int


@lru_cache(maxsize=1024)
def shortest_floors(values: tuple[int, ...]) -> tuple[int, int, list[Floor]]:
    """A constant, a slope and floors that sum to the function with these values at 0..period."""
    steps = [after - before for before, after in zip(values, values[1:], strict=False)]  # noqa: RUF007
    period = next(p for p in _divisors(len(steps)) if steps[p:] == steps[: len(steps) - p])
    slope, floors = min(
        _spellings(steps[:period]),
        key=lambda found: (len(found[1]), found[0] != 0, found[0] < 0, abs(found[0])),
    )
    return values[0], slope, floors


def _divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]


def _spellings(steps: list[int]) -> Iterator[tuple[int, list[Floor]]]:
    heights = sorted(set(steps))
    for slope in (0, *heights):
        rest = [step - slope for step in steps]
        if len(heights) == 2 and slope in heights and (floor := _single_floor(rest)):
            yield slope, [floor]
        yield slope, _unit_floors(rest)


def _single_floor(steps: list[int]) -> Floor | None:
    period = len(steps)
    factor = next(step for step in steps if step)
    scale = steps.count(factor)
    # The least offset that makes every step come early enough; it must not make one too early.
    reached = [steps[:x].count(factor) for x in range(period)]
    offset = max(count * period - scale * x for x, count in enumerate(reached))
    fits = all((scale * x + offset) // period == count for x, count in enumerate(reached))
    return Floor(factor, scale, offset, period) if fits else None


def _unit_floors(steps: list[int]) -> list[Floor]:
    """`(x + k) // d` steps up on leaving each x with `x % d == d - 1 - k`."""
    steps, floors = list(steps), []
    for bottom in _divisors(len(steps))[1:] or [1]:
        for start in range(bottom):
            heights = steps[start::bottom]
            if min(heights) > 0 or max(heights) < 0:
                factor = min(heights, key=abs)
                steps[start::bottom] = [height - factor for height in heights]
                floors.append(Floor(factor, 1, bottom - 1 - start, bottom))
    return floors
