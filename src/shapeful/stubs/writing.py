"""Writing a model's stub. Text from the file reaches it only as escaped strings and clean names."""

from __future__ import annotations

import keyword
import re
import textwrap
import zlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Final

from shapeful import annotations as own_markers
from shapeful.algebra import dtypes
from shapeful.algebra.size import UNKNOWN, symbol
from shapeful.algebra.types import (
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    ValueType,
    map_tensors,
    tensor_in,
)
from shapeful.graph.declarations import signature_of
from shapeful.graph.proofs import prove, proved_signature
from shapeful.signatures.names import identifiers
from shapeful.signatures.signature import SCALARS, Signature, names_in
from shapeful.signatures.wording import sentences

if TYPE_CHECKING:
    import onnx

_WIDTH: Final = 88
_MAX_DEFAULTED: Final = 8
"""With more, the exporter has listed all its weights as inputs, and the stub does not name them."""
_TAKEN: Final = frozenset((
    *dtypes.MARKERS, "Array", "Generic", "NamedTuple", "Tensor", "TypeVar", "np", "sf",
    "bool", "dict", "float", "int", "list", "object", "str",
))  # fmt: skip
"""The names that a stub's own code uses."""


def is_class_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name) and name not in _TAKEN


def class_name_for(stem: str) -> str:
    """`resnet-18` becomes `Resnet18`."""
    words = identifiers([stem], "model")[0].split("_")
    name = "".join(word[:1].upper() + word[1:] for word in words)
    return name if is_class_name(name) else f"{name}Model"


def write_stub(model: onnx.ModelProto, name: str, file_name: str) -> str:
    """The source of a module with a `Model` subclass called `name`."""
    file = signature_of(model)
    true_inputs = {n: value for n, value in file.inputs.items() if n not in file.defaulted}
    stub, faults = _proved(model, file._replace(inputs=true_inputs))
    if 0 < len(file.defaulted) <= _MAX_DEFAULTED:
        # An initializer that decides an output's shape is not offered, so that the shape is known.
        fuller, _ = _proved(model, file)
        stub = fuller if fuller.outputs == stub.outputs else stub
    stub = stub._replace(conditions=proved_signature(model).conditions)
    return _sealed(_Writer(name, stub, file).module(file_name, faults))


def _sealed(source: str) -> str:
    checksum = zlib.crc32(source.encode())
    return f"# `shapeful stub` replaces this only if unedited (checksum {checksum:08x}).\n{source}"


def is_as_written(source: str) -> bool:
    """Whether this is a module from `write_stub` that nobody has edited."""
    return source == _sealed(source.partition("\n")[2])


def _proved(model: onnx.ModelProto, file: Signature) -> tuple[Signature, list[str]]:
    """The file's signature with the outputs that can be proved."""
    # An axis with no name gets one, which stays only if an output needs it.
    axes = [
        (name, axis)
        for name, value in file.inputs.items()
        for axis, size in enumerate(tensor_in(value).shape)
        if size is UNKNOWN
    ]
    taken = sorted(file.symbols)
    made = identifiers([*taken, *(f"{name}_dim{axis}" for name, axis in axes)], "size")
    names = dict(zip(axes, made[len(taken) :], strict=True))

    def inputs(wanted: frozenset[str]) -> dict[str, ValueType]:
        def named(name: str, value: ValueType) -> ValueType:
            shape = tuple(
                symbol(names[name, axis]) if names.get((name, axis)) in wanted else size
                for axis, size in enumerate(tensor_in(value).shape)
            )
            return map_tensors(value, lambda x: x._replace(shape=shape))

        return {name: named(name, value) for name, value in file.inputs.items()}

    proof = prove(model, inputs(frozenset(names.values())))
    outputs = tuple((name, proof.outputs[name]) for name, _ in file.outputs)
    used = names_in(proof.outputs.values())
    return Signature(inputs(used), file.defaulted, outputs), proof.faults


class _Writer:
    def __init__(self, name: str, stub: Signature, file: Signature) -> None:
        self._name, self._stub, self._declared = name, stub, dict(file.outputs)
        self._markers: set[str] = set()

    def module(self, file_name: str, faults: Sequence[str]) -> str:
        stub, name = self._stub, self._name
        blocks = []
        if len(stub.outputs) == 1:
            result, notes = self._hint(stub.outputs[0][1]), list(self._notes(*stub.outputs[0]))
        else:
            result, notes = f"{name}Outputs[Array]", []
            blocks.append(self._outputs_class())
        if faults:
            notes.append("# `shapeful check` finds faults in this model, and says what they are.")
        blocks.append(self._model_class(result, notes))
        body = "\n\n\n".join("\n".join(lines) for lines in blocks)
        text = f'{self._imports()}\n\nArray = TypeVar("Array", np.ndarray, Tensor)\n\n\n{body}\n'
        about = (
            f'"""The types of {_string(file_name, quoted=False)}, written by `shapeful stub`.\n\n'
            "Tighten the shapes by hand where you know better. They are enforced at run time.\n"
            '"""\n\n'
        )
        return f"{about}# ruff: noqa: {_exemptions(about + text)}\n\n{text}"

    def _imports(self) -> str:
        ours = self._markers & set(own_markers.__all__)
        generic = ("Generic", "NamedTuple") if len(self._stub.outputs) != 1 else ()
        lines = [*_import("typing", [*generic, "TypeVar"]), "", "import numpy as np"]
        lines += _import("jaxtyping", sorted(self._markers - ours, key=_natural_order))
        lines += ["", "import shapeful as sf"]
        return "\n".join(lines + _import("shapeful", sorted({*ours, "Tensor"})))

    def _outputs_class(self) -> list[str]:
        outputs = self._stub.outputs
        fields = identifiers((name for name, _ in outputs), "output", {*_TAKEN, "count", "index"})
        lines = []
        for field, (name, value) in zip(fields, outputs, strict=True):
            lines += [*self._notes(name, value), f"{field}: {self._hint(value)}"]
        header = f"class {self._name}Outputs(NamedTuple, Generic[Array]):"
        return [header, *_indented(lines or ["pass"])]

    def _model_class(self, result: str, notes: list[str]) -> list[str]:
        stub = self._stub
        parameters = identifiers(stub.inputs, "input", {*_TAKEN, "self"})
        required = stub.required
        # Python lets only the last parameters have defaults.
        first_default = list(stub.inputs).index(required[-1]) + 1 if required else 0
        lines = ["self,"]
        for at, (name, value) in enumerate(stub.inputs.items()):
            hint = self._hint(OptionalType(value) if name in stub.defaulted else value)
            if isinstance(value, TensorType) and not value.shape and name not in stub.defaulted:
                hint += f" | {_scalar(value.dtype)}".removesuffix(" | object")
            lines.append(f"{parameters[at]}: {hint}{' = None' * (at >= first_default)},")
        if not any("[Array" in line for line in lines):
            result = result.replace("[Array", "[np.ndarray")
        passed = [f"{each}={each}" for each in parameters]
        if stub.defaulted - stub.inputs.keys():
            rest = identifiers([*parameters, "initializers"], "input")[-1]
            lines.append(f"**{rest}: object,")
            passed.append(f"**{rest}")
        members = [
            *self._conditions(),
            *_tuple("input_names", list(stub.inputs)),
            *_tuple("output_names", [name for name, _ in stub.outputs]),
            "",
            *notes,
            "def __call__(",
            *_indented(lines),
            f") -> {result}:",
            *_indented(_wrapped("return self.forward(", passed, ")", margin=8)),
        ]
        return [f"class {self._name}(sf.Model):", *_indented(members)]

    def _conditions(self) -> list[str]:
        lines = [
            line
            for each in sentences(self._stub.conditions)
            for line in textwrap.wrap(
                _string(f"- {each.text}", quoted=False),
                _WIDTH - 4,
                subsequent_indent="  ",
                break_long_words=False,
            )
        ]
        heading = '"""The graph has these conditions, which each call checks:'
        return [heading, "", *lines, '"""', ""] if lines else []

    def _hint(self, value: ValueType) -> str:
        match value:
            case SequenceType():
                return f"list[{self._hint(value.element)}]"
            case OptionalType():
                return f"{self._hint(value.element).removesuffix(' | None')} | None"
            case MapType(element=TensorType(dtype=dtype)):
                return f"dict[{_scalar(value.key)}, {_scalar(dtype)}]"
            case MapType():
                return f"dict[{_scalar(value.key)}, {self._hint(value.element)}]"
        self._markers.add(dtypes.marker_of(value.dtype))
        return value._replace(denotation=None).annotation("Array")

    def _notes(self, name: str, value: ValueType) -> Iterator[str]:
        """What the file declares, where that is more than can be proved, or is wrong."""
        ours, theirs = tensor_in(value), tensor_in(self._declared[name])
        if theirs.variadic_at is not None or not isinstance(value, TensorType):
            return
        pairs = zip(ours.shape, theirs.shape, strict=False)
        if ours.rank != theirs.rank or any(b not in (a, UNKNOWN) for a, b in pairs):
            text = f"The file declares {theirs}. Only what its graph proves is written here."
            yield from (f"# {line}" for line in textwrap.wrap(text, _WIDTH - 6))


def _scalar(dtype: dtypes.DType) -> str:
    return next((k.__name__ for k, family in SCALARS.items() if dtype <= family), "object")


def _string(text: str, *, quoted: bool = True) -> str:
    """A string literal in plain ASCII."""
    escaped = text.encode("unicode_escape").decode().replace('"', r"\x22")
    return f'"{escaped}"' if quoted else escaped


def _natural_order(marker: str) -> tuple[str, int, str]:
    """As import sorters have it: `Int8` before `Int16`."""
    stem = re.split(r"\d", marker)[0]
    return stem.lower(), int(re.findall(r"\d+", f"{marker} 0")[0]), marker


def _import(module: str, names: Sequence[str]) -> list[str]:
    line = f"from {module} import {', '.join(names)}"
    if len(line) > _WIDTH:
        return [f"from {module} import (", *_indented([f"{name}," for name in names]), ")"]
    return [line] if names else []


def _tuple(name: str, items: Sequence[str]) -> list[str]:
    end = ",)" if len(items) == 1 else ")"
    return _wrapped(f"{name} = (", list(map(_string, items)), end, margin=4)


def _wrapped(start: str, items: Sequence[str], end: str, margin: int) -> list[str]:
    line = f"{start}{', '.join(items)}{end}"
    if margin + len(line) <= _WIDTH:
        return [line]
    return [start, *_indented([f"{item}," for item in items]), ")"]


def _indented(lines: Sequence[str]) -> list[str]:
    return [line and f"    {line}" for line in lines]


def _exemptions(text: str) -> str:
    """ruff reads shape strings as forward references, and dislikes some of the file's names."""
    codes = ["F722", "F821", "I001", "UP037"]
    codes += ["E501"] * any(len(line) > _WIDTH for line in text.splitlines())
    codes += ["E741"] * bool(re.search(r"^ +[lIO]:", text, re.MULTILINE))
    codes += ["PLC2401", "RUF001", "RUF003"] * (not text.isascii())
    # Which of these a project has turned on is not known, so an unused one is no fault.
    return ", ".join(sorted([*codes, "RUF100"]))
