"""Holding a function that is passed as an argument to the shapes that its parameter declares.

def twice(f: Callable[[Float32[Tensor, "n d"]], Float32[Tensor, "n d"]], x): ...
twice(transposed, x)     # it gives "d n"
"""

from contextlib import suppress

from shapeful.algebra.binding import Binding
from shapeful.analysis import annotations, contracts, instances, paths
from shapeful.analysis.run import Dead, Run
from shapeful.analysis.syntax import parameters
from shapeful.analysis.values import Alias, Array, Bound, Class, Declared, Function, Value


def signature_of(run: Run, hint: Value) -> tuple[tuple[Value, ...], Value] | None:
    """What a `Callable`, or a protocol with `__call__`, takes and gives."""
    if type(hint) is Alias and hint.origin == "callable" and type(hint.args[0]) is tuple:
        return hint.args[0], hint.args[1]
    method = hint.slots.get("__call__") if type(hint) is Class else None
    if type(method) is not Function:
        return None
    hints = annotations.shape_hints(run, method)
    return tuple(hints.get(each.arg) for each in parameters(method.node)[1:]), hints.get("return")


def results(
    run: Run, name: str, hint: Value, callee: Value, outer: Binding
) -> list[contracts.Part]:
    """What the callee gives for such arguments, beside what it should. Nothing is changed."""
    signature = signature_of(run, hint) if type(callee) in (Function, Bound) else None
    if signature is None or not all(annotations.has_shapes(run, each) for each in signature[0]):
        return []
    takes, gives = signature
    binding = contracts.identity(each.type for each in annotations.declarations(takes))
    if type(hint) is Alias:
        binding.sizes |= outer.sizes
        binding.variadics |= outer.variadics
    found: list[contracts.Part] = []
    state, attempts, run.attempts = paths.save(run), run.attempts, []
    run.log.muted += 1
    with suppress(Dead):
        result = run.call(callee, [instances.value_of(run, e, name, binding) for e in takes], {})
        for word, declared, value in contracts.parts(run, f"the result of {name}", gives, result):
            if type(value) is Array:
                wanted = Declared(None, binding.apply(declared.type), settled=True)
                found.append((word, wanted, Array(value.cls, value.type)))
    run.log.muted -= 1
    run.attempts = attempts
    paths.restore(run, state)
    return found
