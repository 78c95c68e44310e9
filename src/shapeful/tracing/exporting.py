"""`export`: a function as an ONNX file."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from shapeful.tracing.drafting import draft_for_file
from shapeful.tracing.fusing import Fused
from shapeful.tracing.opsets import NEWEST_OPSET, OLDEST_OPSET
from shapeful.tracing.variants import Variants


def export(
    function: Callable[..., Any],
    path: str | os.PathLike[str],
    *,
    example: tuple[Any, ...] | None = None,
    opset: int | None = None,
) -> None:
    """Trace a function from its annotations, and write its graph as a model file.

    >>> def double(x: Float32[Tensor, "n 3"]) -> Float32[Tensor, "n 3"]:
    ...     return x * 2
    >>> export(double, "double.onnx", opset=17)

    `example` is as for `fuse`. The default opset is 21, or a later one if an operator needs it.
    The file is written whole or not at all, and weights of more than 2 GB go into a second file
    beside it.
    """
    if opset is not None and (type(opset) is not int or not OLDEST_OPSET <= opset <= NEWEST_OPSET):
        raise ValueError(f"opset must be from {OLDEST_OPSET} to {NEWEST_OPSET}, not {opset!r}")
    path = os.fspath(path)
    if isinstance(function, Fused):
        blueprint = function.blueprint(example)
    else:
        blueprint = Variants(function, example).trace_first()
    draft_for_file(blueprint, opset).save(path)
