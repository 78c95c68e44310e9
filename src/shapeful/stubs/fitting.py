"""Whether a model file is one that a stub describes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from shapeful.algebra import dtypes
from shapeful.algebra.binding import Binding
from shapeful.algebra.size import (
    ANY_AXES,
    UNKNOWN,
    Variadic,
    stretched,
    symbol,
)
from shapeful.algebra.types import (
    MapType,
    SequenceType,
    TensorType,
    ValueType,
    map_tensors,
    tensor_in,
)
from shapeful.errors import TensorTypeError
from shapeful.graph.declarations import signature_of
from shapeful.graph.proofs import prove, with_labels
from shapeful.signatures.names import listed
from shapeful.signatures.signature import (
    Signature,
    shapeless,
    type_text,
)

if TYPE_CHECKING:
    import onnx


def merged(stub: Signature, file: Signature) -> Signature:
    """The stub's shapes, with what only the file says: an exact dtype, labels and denotations."""

    def merge(ours: ValueType, theirs: ValueType) -> ValueType:
        x, other = tensor_in(ours), tensor_in(theirs)
        both = with_labels(x.with_dtype(x.dtype & other.dtype), other)
        return map_tensors(ours if theirs == TensorType() else theirs, lambda _: both)

    inputs = {name: merge(value, file.inputs[name]) for name, value in stub.inputs.items()}
    inputs |= {n: x for n, x in file.inputs.items() if n in file.defaulted and n not in inputs}
    declared = dict(file.outputs)
    outputs = tuple((name, merge(value, declared[name])) for name, value in stub.outputs)
    return Signature(inputs, file.defaulted, outputs)


def differences(stub: Signature, model: onnx.ModelProto, *, thorough: bool = False) -> list[str]:
    """Each way in which the file is not one that the stub describes.

    A stub may ask more of the inputs than the file does, and may say more of the outputs. The graph
    is consulted if `thorough`, or if the outputs that the file declares are not the stub's.
    """
    file = signature_of(model)
    found = list(_name_differences(stub, file))
    binding = Binding()
    for name, ours in stub.inputs.items():
        if name in file.inputs and not _takes(binding, name, file.inputs[name], ours):
            found.append(_difference(f"input {name!r}", ours, file.inputs[name]))
    declared = dict(file.outputs)
    outputs = [(name, ours) for name, ours in stub.outputs if name in declared]

    def gives(theirs: ValueType, ours: ValueType, names: bool = False) -> bool:
        return _gives(theirs, ours, stub.symbols, names)

    if found:
        # With other inputs nothing can be proved, so only the plainest differences are listed.
        plain = [(name, ours, map_tensors(declared[name], shapeless)) for name, ours in outputs]
        return found + [_difference(f"output {n!r}", a, b) for n, a, b in plain if not gives(b, a)]
    bound = {name: map_tensors(value, binding.apply) for name, value in declared.items()}
    if not thorough and all(_confirms(bound[name], ours) for name, ours in outputs):
        return []
    inputs = merged(stub._replace(outputs=()), file).inputs
    proof = prove(model, {name: inputs[name] for name in stub.inputs})
    for name, ours in outputs:
        proved = proof.outputs[name]
        if not gives(proved, ours, names=proof.unconditional):
            found.append(_difference(f"output {name!r}", ours, proved))
        elif not gives(_unproved(declared[name], proved), ours):
            found.append(_difference(f"output {name!r}", ours, declared[name]))
    if proof.faults and not prove(model, file.inputs).faults:
        found.append(f"with the class's inputs, {proof.faults[0]}")
    return found


def _difference(what: str, ours: ValueType, theirs: ValueType) -> str:
    return f"{what}: the class has {type_text(ours)}, but the file has {type_text(theirs)}"


def _name_differences(stub: Signature, file: Signature) -> Iterator[str]:
    ours, theirs = dict(stub.outputs), dict(file.outputs)
    optional = stub.inputs.keys() - stub.required
    for text, names in (
        ("inputs that only the class has", [n for n in stub.inputs if n not in file.inputs]),
        ("inputs that only the file has", [n for n in file.required if n not in stub.inputs]),
        ("inputs that only the file requires", [n for n in file.required if n in optional]),
        ("outputs that only the class has", [name for name in ours if name not in theirs]),
        ("outputs that only the file has", [name for name in theirs if name not in ours]),
    ):
        if names:
            yield f"{text}: {listed(names)}"


def _same_kind(a: ValueType, b: ValueType) -> bool:
    """Whether they nest alike. Being optional is not compared, and a file may declare no type."""
    untyped = any(tensor_in(x) == TensorType() and not _containers(x) for x in (a, b))
    return untyped or _containers(a) == _containers(b)


def _containers(value: ValueType) -> list[object]:
    if isinstance(value, TensorType):
        return []
    inner = _containers(value.element)
    if isinstance(value, MapType):
        return [(dict, value.key == dtypes.STRING), *inner]
    return [list, *inner] if isinstance(value, SequenceType) else inner


def _takes(binding: Binding, name: str, theirs: ValueType, ours: ValueType) -> bool:
    """Whether the file takes every value that the stub allows for an input."""
    wanted, given = tensor_in(theirs), tensor_in(ours)
    if not _same_kind(theirs, ours) or (
        wanted.variadic_at is None and given.variadic_at is not None
    ):
        return False
    # Here an axis that the stub leaves open does not fit anything: it may be anything.
    sizes = [
        symbol(f"open {name} {axis}") if size is UNKNOWN else size
        for axis, size in enumerate(map(stretched, given.shape))
    ]
    try:
        binding.match([(name, wanted, given._replace(shape=tuple(sizes)))])
    except TensorTypeError:
        return False
    return True


def _gives(theirs: ValueType, ours: ValueType, symbols: frozenset[str], names: bool) -> bool:
    """Whether the file's output may be the stub's. Without `names`, only numbers are compared."""
    given, wanted = tensor_in(theirs), tensor_in(ours)
    if not names:
        given, wanted = _numbers_only(given), _numbers_only(wanted)
    try:
        Binding({name: symbol(name) for name in symbols}).match([("", wanted, given)])
    except TensorTypeError:
        return False
    return _same_kind(theirs, ours)


def _confirms(theirs: ValueType, ours: ValueType) -> bool:
    """Whether the file declares all that the stub says of an output."""
    given, wanted = tensor_in(theirs).shape, tensor_in(ours).shape
    said = len(given) == len(wanted) and all(
        size in (other, UNKNOWN) for size, other in zip(wanted, given, strict=True)
    )
    return (said or wanted == (ANY_AXES,)) and _gives(theirs, ours, frozenset(), names=False)


def _numbers_only(x: TensorType) -> TensorType:
    shape = tuple(size if isinstance(size, int | Variadic) else UNKNOWN for size in x.shape)
    return x._replace(shape=shape)


def _unproved(declared: ValueType, proved: ValueType) -> ValueType:
    """What the file declares of the axes about which the graph says nothing."""
    x, sure = tensor_in(declared), tensor_in(proved)
    if sure.variadic_at is not None:
        return declared
    if (x.rank, x.variadic_at) != (sure.rank, None):
        return map_tensors(declared, shapeless)
    shape = [a if b is UNKNOWN else UNKNOWN for a, b in zip(x.shape, sure.shape, strict=True)]
    return map_tensors(declared, lambda _: x.with_dims(shape))
