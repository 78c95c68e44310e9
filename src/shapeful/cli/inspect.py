"""`shapeful inspect`: a model at a glance."""

import argparse
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import nlargest
from typing import TYPE_CHECKING, Final

from shapeful.algebra import dtypes
from shapeful.algebra.types import MAX_VALUES, ValueType
from shapeful.cli import SOUND
from shapeful.errors import ModelError
from shapeful.graph.declarations import metadata_of
from shapeful.graph.proofs import proved_signature
from shapeful.onnx_files import protos
from shapeful.onnx_files.loading import all_nodes, all_tensors, external_files, read_outline
from shapeful.signatures.names import listed
from shapeful.signatures.signature import type_text
from shapeful.signatures.wording import sentences
from shapeful.terminal import printable

if TYPE_CHECKING:
    import onnx

_SHOWN: Final = 5
_MAX_COLUMN: Final = 60
_MAX_METADATA: Final = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="an .onnx file")
    parser.add_argument(
        "--all", action="store_true", help="list every parameter, and the metadata in full"
    )


def run(args: argparse.Namespace) -> int:
    model = read_outline(args.model)
    for line in (args.model, *_summary(model, args.all)):
        print(printable(line))
    return SOUND


def _summary(model: "onnx.ModelProto", everything: bool) -> Iterator[str]:
    opsets = [f"{name or 'ai.onnx'} {number}" for name, number in protos.opsets_of(model).items()]
    producer = " ".join(map(protos.text_of, (model.producer_name, model.producer_version)))
    facts = {
        "Opsets": ", ".join(opsets),
        "IR version": str(model.ir_version),
        "Producer": producer.strip(),
    }
    yield from _table((name, text) for name, text in facts.items() if text)
    defaulted = protos.defaulted_inputs(model.graph)
    yield from _values("Inputs", protos.required_inputs(model.graph))
    if defaulted and (everything or len(defaulted) <= _SHOWN):
        yield from _values("Inputs with a default", defaulted)
    elif defaulted:
        yield f"  and {len(defaulted):,} parameters that are listed as inputs"
    yield from _values("Outputs", protos.declared_outputs(model.graph))
    yield from _conditions(model)
    yield from _metadata(model, everything)
    yield from _operators(model)
    yield from _parameters(model, everything)


def _values(title: str, types: Mapping[str, ValueType]) -> Iterator[str]:
    yield from ("", title)
    yield from _table((name, type_text(value)) for name, value in types.items())


def _conditions(model: "onnx.ModelProto") -> Iterator[str]:
    try:
        texts = [each.text for each in sentences(proved_signature(model).conditions)]
    except ModelError as error:
        texts = [f"not known, since the model {error}"]
    if texts:
        yield from ("", "Conditions", *(f"  {text}" for text in texts))


def _metadata(model: "onnx.ModelProto", everything: bool) -> Iterator[str]:
    def cut(text: str) -> str:
        if everything or len(text) <= _MAX_METADATA:
            return text
        return f"{text[:_MAX_METADATA]}... ({len(text):,} characters)"

    if metadata := metadata_of(model):
        yield from ("", "Metadata")
        yield from _table((cut(key), cut(value)) for key, value in metadata.items())


def _operators(model: "onnx.ModelProto") -> Iterator[str]:
    counts = Counter(map(protos.operator_name, all_nodes(model)))
    inner = counts.total() - len(model.graph.node)
    note = f", {inner:,} of them in subgraphs and functions" if inner else ""
    yield from ("", f"Operators: {_counted(counts.total(), 'node')}{note}")
    yield from _table(((name, f"{count:,}") for name, count in counts.most_common()), numbers=1)


def _parameters(model: "onnx.ModelProto", everything: bool) -> Iterator[str]:
    # Some exporters keep weights in Constant nodes. Small ones are shapes and axes.
    stored = {tensor.name for tensor in model.graph.initializer}
    tensors = [
        tensor
        for tensor in all_tensors(model)
        if tensor.name in stored or protos.stored_count(tensor) > MAX_VALUES
    ]
    yield from ("", f"Parameters: {_amount(tensors)}")
    by_dtype: dict[str, list[onnx.TensorProto]] = {}
    for tensor in tensors:
        by_dtype.setdefault(dtypes.describe(protos.read_dtype(tensor.data_type)), []).append(tensor)
    yield from _table((dtype, _amount(group)) for dtype, group in sorted(by_dtype.items()))
    if files := external_files(model):
        yield f"  in external data: {listed(sorted(files), _SHOWN)}"
    shown = tensors if everything else nlargest(_SHOWN, tensors, key=protos.stored_bytes)
    if shown:
        yield from ("", "Each parameter" if len(shown) == len(tensors) else "Largest parameters")
    rows = (
        (protos.text_of(t.name), type_text(protos.stored_type(t)), _size(protos.stored_bytes(t)))
        for t in shown
    )
    yield from _table(rows, numbers=1)


def _amount(tensors: Sequence["onnx.TensorProto"]) -> str:
    values = _counted(sum(map(protos.stored_count, tensors)), "value")
    size = _size(sum(map(protos.stored_bytes, tensors)))
    return f"{values} in {_counted(len(tensors), 'tensor')}, {size}"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _size(count: int) -> str:
    for power, unit in ((9, "GB"), (6, "MB"), (3, "kB")):
        if count >= 10**power:
            whole, tenths = divmod((count + 10**power // 20) // 10 ** (power - 1), 10)
            return f"{whole:,}.{tenths} {unit}"
    return f"{count} B"


def _table(rows: Iterable[Sequence[str]], numbers: int = 0) -> Iterator[str]:
    """Indented columns, of which the last `numbers` are aligned on the right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [min(max(map(len, column)), _MAX_COLUMN) for column in zip(*cells, strict=True)]
    sides = "<" * (len(widths) - numbers) + ">" * numbers
    for row in cells:
        padded = (f"{c:{side}{width}}" for c, side, width in zip(row, sides, widths, strict=True))
        yield f"  {'  '.join(padded)}".rstrip()
