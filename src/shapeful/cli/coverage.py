"""`shapeful check --coverage`: what a clean run has proved, and where shapes were lost."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Final, NamedTuple, TypeVar

from shapeful.analysis.verdicts import Loss, Proof, Span
from shapeful.cli.places import Places
from shapeful.workspace.results import Result

_Key = TypeVar("_Key")
_LOSSES_SHOWN: Final = 10


class Coverage(NamedTuple):
    lines: dict[tuple[str, int], Loss | None]
    """The array lines of the checked files. One with no loss is known."""
    proofs: list[Proof]

    @property
    def known(self) -> int:
        return sum(loss is None for loss in self.lines.values())

    @property
    def percentage(self) -> float:
        """With no array lines it is 0, so that a gate in CI fails when nothing is seen at all."""
        return 100 * self.known / max(len(self.lines), 1)

    def losses(self) -> list[tuple[Loss, int]]:
        """Each with the number of lines that it costs, the worst first."""
        return Counter(loss for _, loss in sorted(self.lines.items()) if loss).most_common()


def measure(results: Mapping[str, Result]) -> Coverage:
    lines = _merged(
        ((each.file, each.line), each.file == file, each.loss)
        for file, result in results.items()
        for each in result.lines
        if each.file in results
    )
    proofs = _merged(
        ((each.span, each.subject), each.span.file == file, each.loss)
        for file, result in results.items()
        for each in result.proofs
    )
    return Coverage(lines, [Proof(*key, loss) for key, loss in sorted(proofs.items())])


def _merged(verdicts: Iterable[tuple[_Key, bool, Loss | None]]) -> dict[_Key, Loss | None]:
    """Each verdict comes with whether it is from the line's own file.

    A helper knows nothing of its arguments, so its callers' verdicts replace its own. It is known
    only if it is known for all of them.
    """
    own: dict[_Key, Loss | None] = {}
    callers: dict[_Key, Loss | None] = {}
    for key, is_own, loss in verdicts:
        table = own if is_own else callers
        table[key] = table.get(key) or loss
    return own | callers


def describe(coverage: Coverage, places: Places) -> Iterator[str]:
    def at(span: Span) -> str:
        return places.label(span.file, span.line)

    for span, subject, loss in coverage.proofs:
        yield f"{at(span)}: {'not proved' if loss else 'proved'}: {subject}"
        if loss:
            yield f"    lost at {at(loss.span)}: {loss.reason}"
    losses = coverage.losses()
    for loss, count in losses[:_LOSSES_SHOWN]:
        yield f"{at(loss.span)}: loses {counted(count, 'line')}: {loss.reason}"
    if rest := losses[_LOSSES_SHOWN:]:
        yield f"Shapes are lost in {counted(len(rest), 'more place')}, which --json lists"
    proved = sum(proof.loss is None for proof in coverage.proofs)
    yield (
        f"Known: {coverage.known} of {counted(len(coverage.lines), 'array line')} "
        f"({rounded_down(coverage.percentage)}%). "
        f"Proved: {proved} of {len(coverage.proofs)} model calls and return annotations"
    )


def as_json(coverage: Coverage, places: Places) -> dict[str, object]:
    def of_loss(loss: Loss) -> dict[str, object]:
        return places.as_json(loss.span.file, loss.span.line) | {"reason": loss.reason}

    return {
        "lines": len(coverage.lines),
        "known": coverage.known,
        "proofs": [
            places.as_json(span.file, span.line)
            | {"subject": subject, "proved": not loss, "loss": of_loss(loss) if loss else None}
            for span, subject, loss in coverage.proofs
        ],
        "losses": [of_loss(loss) | {"lines": count} for loss, count in coverage.losses()],
    }


def rounded_down(percentage: float) -> str:
    """So that 99.99 is not shown as 100."""
    return f"{math.floor(round(percentage * 10, 6)) / 10:g}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
