"""Calls that show with which instances an annotated function is really used.

    model = GPT2(weights)      # `__call__` takes ids: Int64[Tensor, "n t"]
    model(sf.ones((1, 1)))

Checked alone, `__call__` knows nothing of the weights. In this call it knows them, but sizes of 1
hide most mistakes. So it is checked once more, on this instance and for every `n` and `t`.

The instance may fix a name, as weights fix the `d` of "n t d". So a name keeps the value that it
had, unless some call made it 0 or 1 and the instances hold no such number.
"""

from collections.abc import Iterable, Iterator

from shapeful.algebra.size import Size
from shapeful.analysis import paths
from shapeful.analysis.escapes import parts_of
from shapeful.analysis.log import Sample
from shapeful.analysis.run import Doubt, Frame, Run
from shapeful.analysis.syntax import CONSTRUCTORS
from shapeful.analysis.values import INEXACT, ITEMS, Array, Obj, Value


def note_call(run: Run, frame: Frame) -> None:
    """Once its arguments have been matched with their annotations."""
    function, binding = frame.function, frame.binding
    assert function is not None
    if run.log.muted or frame.source.path != run.log.file or function.name in CONSTRUCTORS:
        return
    variables = frame.scope.slots.items()
    held = {name: each for name, each in variables if _is_instance(each)}
    made_up = any(INEXACT in each.slots for each in held.values())
    if made_up or not held or not binding or binding.variadics:
        return
    sample = run.log.samples.get(function)
    if sample is None and run.doubt < Doubt.DOUBTFUL and not run.attempts:
        sample = run.log.samples[function] = Sample(paths.save(run), held, binding.sizes, set())
    if sample and sample.instances == held:
        sample.trivial.update(each for each in binding.sizes.items() if each[1] in (0, 1))


def _is_instance(value: Value) -> bool:
    """A layer or a session, and not a list or a dict."""
    return type(value) is Obj and ITEMS not in value.slots


def kept_sizes(sample: Sample) -> dict[str, Size] | None:
    """The names that keep their values, or None if all do. The sample's state is in force."""
    numbers = set(_numbers_in(sample.instances.values())) if sample.trivial else set()
    free = {name for name, size in sample.trivial if size not in numbers and name[0] != "{"}
    kept = {name: size for name, size in sample.sizes.items() if name not in free}
    return kept if free else None


def _numbers_in(values: Iterable[Value]) -> Iterator[Size]:
    stack, seen = list(values), set()
    while stack:
        value = stack.pop()
        if type(value) is int:
            yield value
        elif type(value) is Array:
            yield from value.type.shape
        elif type(value) is not Obj:
            stack += parts_of(value)
        elif value not in seen:
            seen.add(value)
            stack += value.slots.values()
