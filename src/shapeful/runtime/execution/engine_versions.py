"""The newest opsets and IR version that the installed engine loads.

No engine has a call that tells them, so they are found by offering it a model with one Identity.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from shapeful.algebra import dtypes
from shapeful.algebra.types import TensorType
from shapeful.engines import compile_model
from shapeful.errors import EngineError
from shapeful.rules.schema import DEFAULT_OPSETS, versions_of
from shapeful.runtime.execution.model_bytes import IR_VERSION, one_node_model


class Versions(NamedTuple):
    ir: int
    opsets: Mapping[str, int]


NEWEST = Versions(IR_VERSION, DEFAULT_OPSETS)
_OLDEST = Versions(10, {"": 21, "ai.onnx.ml": 4, "com.microsoft": 1})
"""Those of onnxruntime 1.20, the oldest that we support."""


@cache
def accepted_versions(engine: str) -> Versions:
    def loads(ir: int, opsets: Mapping[str, int]) -> bool:
        identity, x = versions_of("Identity")[0], TensorType(dtypes.FLOAT32, (1,))
        model = one_node_model(identity, ir, opsets, [x], {}, [x])
        try:
            compile_model(model, engine=engine, one_of_many=True, threaded=False)
        except EngineError:
            return False
        return True

    def newest_opset(domain: str) -> int:
        def works(opset: int) -> bool:
            return loads(_OLDEST.ir, {**_OLDEST.opsets, domain: opset})

        return _newest(works, NEWEST.opsets[domain], _OLDEST.opsets[domain])

    if loads(*NEWEST):
        return NEWEST
    ir = _newest(lambda ir: loads(ir, _OLDEST.opsets), NEWEST.ir, _OLDEST.ir)
    return Versions(ir, {domain: newest_opset(domain) for domain in NEWEST.opsets})


def _newest(works: Callable[[int], bool], most: int, least: int) -> int:
    return next(filter(works, range(most, least, -1)), least)
