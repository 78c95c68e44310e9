"""`shapeful check --coverage`: what a clean run has proved, and where shapes were lost."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Final, NamedTuple

from shapeful.analysis.verdicts import Loss, Subject, settle
from shapeful.cli.places import Places
from shapeful.workspace.results import Result

_LOSSES_SHOWN: Final = 10


class Coverage(NamedTuple):
    lines: list[Loss | None]
    """Where each array line of the checked files was lost. None if it is known."""
    proofs: dict[Subject, Loss | None]

    @property
    def percentage(self) -> float:
        """With no array lines it is 0, so that a gate in CI fails when nothing is seen at all."""
        return 100 * self.lines.count(None) / max(len(self.lines), 1)

    def losses(self) -> list[tuple[Loss, int]]:
        """Each with the number of lines that it costs, the worst first."""
        return Counter(filter(None, self.lines)).most_common()


def measure(results: Mapping[str, Result]) -> Coverage:
    """The files are judged together, since a helper's callers may be in any of them."""
    visits = [visit for result in results.values() for visit in result.visits]
    settled = settle(visits, {name for result in results.values() for name in result.called})
    return Coverage(
        [loss for each, loss in settled.items() if not each.name and each.file in results],
        {each: loss for each, loss in settled.items() if each.name},
    )


def describe(coverage: Coverage, places: Places) -> Iterator[str]:
    def at(loss: Loss) -> str:
        return places.label(loss.span.file, loss.span.line)

    for (file, line, name), loss in coverage.proofs.items():
        yield f"{places.label(file, line)}: {'not proved' if loss else 'proved'}: {name}"
        if loss:
            yield f"    lost at {at(loss)}: {loss}"
    losses = coverage.losses()
    for loss, count in losses[:_LOSSES_SHOWN]:
        yield f"{at(loss)}: loses {counted(count, 'line')}: {loss}"
    if rest := losses[_LOSSES_SHOWN:]:
        yield f"Shapes are lost in {counted(len(rest), 'more place')}, which --json lists"
    proved = list(coverage.proofs.values()).count(None)
    yield (
        f"Known: {coverage.lines.count(None)} of {counted(len(coverage.lines), 'array line')} "
        f"({rounded_down(coverage.percentage)}%). "
        f"Proved: {proved} of {len(coverage.proofs)} model calls and return annotations"
    )


def as_json(coverage: Coverage, places: Places) -> dict[str, object]:
    def of_loss(loss: Loss) -> dict[str, object]:
        place = places.as_json(loss.span.file, loss.span.line)
        return place | {"reason": loss.reason, "remedy": loss.remedy}

    return {
        "lines": len(coverage.lines),
        "known": coverage.lines.count(None),
        "proofs": [
            places.as_json(file, line)
            | {"subject": name, "proved": not loss, "loss": of_loss(loss) if loss else None}
            for (file, line, name), loss in coverage.proofs.items()
        ],
        "losses": [of_loss(loss) | {"lines": count} for loss, count in coverage.losses()],
    }


def rounded_down(percentage: float) -> str:
    """So that 99.99 is not shown as 100."""
    return f"{math.floor(round(percentage * 10, 6)) / 10:g}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
