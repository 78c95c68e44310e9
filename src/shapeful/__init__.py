"""Checks of shapes, layouts and dtypes, and typed tensors for ONNX.

The static checks are the command `shapeful check`. This package has what programs import:

>>> import shapeful as sf
>>> (sf.ones((2, 3)) @ sf.ones((3, 4))).shape
(2, 4)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from shapeful import graph_support as _graph_support
from shapeful.errors import DenotationError as DenotationError
from shapeful.errors import DTypeError as DTypeError
from shapeful.errors import EngineError as EngineError
from shapeful.errors import FeedError as FeedError
from shapeful.errors import ModelError as ModelError
from shapeful.errors import ShapeError as ShapeError
from shapeful.errors import TensorTypeError as TensorTypeError
from shapeful.errors import TraceError as TraceError

__version__ = "0.1.0"

# Names load on first use, so that the analysis can import the rules without NumPy.
_HOMES: dict[str, str] = {
    "op": "shapeful.op",
    "Tensor": "shapeful.runtime.tensor",
    "tensor": "shapeful.runtime.creation",
    "zeros": "shapeful.runtime.creation",
    "ones": "shapeful.runtime.creation",
    "full": "shapeful.runtime.creation",
    "stack": "shapeful.runtime.methods.numpy_like",
    "concat": "shapeful.runtime.methods.numpy_like",
    "unpickle_tensor": "shapeful.runtime.tensor",
    "call_op": "shapeful.runtime.eager",
    "using": "shapeful.runtime.eager",
    "op_model": "shapeful.runtime.eager",
    "clear_cache": "shapeful.runtime.execution.kernels",
    "to_proto": "shapeful.runtime.protos",
    "from_proto": "shapeful.runtime.protos",
    "Model": "shapeful.models.model",
    "fuse": "shapeful.tracing.fusing",
    "Fused": "shapeful.tracing.fusing",
    "export": "shapeful.tracing.exporting",
    "checked": "shapeful.runtime.checked",
    "expect": "shapeful.runtime.expect",
    "reveal_shape": "shapeful.runtime.expect",
}
_OUR_ANNOTATIONS = (
    "AddGivenAxisSize FlattenedShape Float4e2m1fn Float6e2m3fn Float6e3m2fn Float8e8m0fnu "
    "GatheredShape KeepOrReduceDims PaddedShape PoolShape Reverse SlicedShape String "
    "TiledShape UnsqueezeShape"
)
_JAXTYPING_MARKERS = (
    "BFloat16 Bool Complex Complex128 Complex64 Float Float16 Float32 Float64 "
    "Float8e4m3b11fnuz Float8e4m3fn Float8e4m3fnuz Float8e5m2 Float8e5m2fnuz Inexact Int "
    "Int16 Int2 Int32 Int4 Int64 Int8 Integer Num Real Shaped UInt UInt16 UInt2 UInt32 UInt4 "
    "UInt64 UInt8"
)
_HOMES |= dict.fromkeys(_OUR_ANNOTATIONS.split(), "shapeful.annotations")
_HOMES |= dict.fromkeys(_JAXTYPING_MARKERS.split(), "jaxtyping")


def _load_graph_support() -> _graph_support.GraphSupport:
    from shapeful.tracing import eager_support

    return eager_support


_graph_support.load = _load_graph_support

if TYPE_CHECKING:
    from jaxtyping import BFloat16 as BFloat16
    from jaxtyping import Bool as Bool
    from jaxtyping import Complex as Complex
    from jaxtyping import Complex64 as Complex64
    from jaxtyping import Complex128 as Complex128
    from jaxtyping import Float as Float
    from jaxtyping import Float8e4m3b11fnuz as Float8e4m3b11fnuz
    from jaxtyping import Float8e4m3fn as Float8e4m3fn
    from jaxtyping import Float8e4m3fnuz as Float8e4m3fnuz
    from jaxtyping import Float8e5m2 as Float8e5m2
    from jaxtyping import Float8e5m2fnuz as Float8e5m2fnuz
    from jaxtyping import Float16 as Float16
    from jaxtyping import Float32 as Float32
    from jaxtyping import Float64 as Float64
    from jaxtyping import Inexact as Inexact
    from jaxtyping import Int as Int
    from jaxtyping import Int2 as Int2
    from jaxtyping import Int4 as Int4
    from jaxtyping import Int8 as Int8
    from jaxtyping import Int16 as Int16
    from jaxtyping import Int32 as Int32
    from jaxtyping import Int64 as Int64
    from jaxtyping import Integer as Integer
    from jaxtyping import Num as Num
    from jaxtyping import Real as Real
    from jaxtyping import Shaped as Shaped
    from jaxtyping import UInt as UInt
    from jaxtyping import UInt2 as UInt2
    from jaxtyping import UInt4 as UInt4
    from jaxtyping import UInt8 as UInt8
    from jaxtyping import UInt16 as UInt16
    from jaxtyping import UInt32 as UInt32
    from jaxtyping import UInt64 as UInt64

    from shapeful import op as op
    from shapeful.annotations import AddGivenAxisSize as AddGivenAxisSize
    from shapeful.annotations import FlattenedShape as FlattenedShape
    from shapeful.annotations import Float4e2m1fn as Float4e2m1fn
    from shapeful.annotations import Float6e2m3fn as Float6e2m3fn
    from shapeful.annotations import Float6e3m2fn as Float6e3m2fn
    from shapeful.annotations import Float8e8m0fnu as Float8e8m0fnu
    from shapeful.annotations import GatheredShape as GatheredShape
    from shapeful.annotations import KeepOrReduceDims as KeepOrReduceDims
    from shapeful.annotations import PaddedShape as PaddedShape
    from shapeful.annotations import PoolShape as PoolShape
    from shapeful.annotations import Reverse as Reverse
    from shapeful.annotations import SlicedShape as SlicedShape
    from shapeful.annotations import String as String
    from shapeful.annotations import TiledShape as TiledShape
    from shapeful.annotations import UnsqueezeShape as UnsqueezeShape
    from shapeful.models.model import Model as Model
    from shapeful.runtime.checked import checked as checked
    from shapeful.runtime.creation import full as full
    from shapeful.runtime.creation import ones as ones
    from shapeful.runtime.creation import tensor as tensor
    from shapeful.runtime.creation import zeros as zeros
    from shapeful.runtime.eager import call_op as call_op
    from shapeful.runtime.eager import op_model as op_model
    from shapeful.runtime.eager import using as using
    from shapeful.runtime.execution.kernels import clear_cache as clear_cache
    from shapeful.runtime.expect import expect as expect
    from shapeful.runtime.expect import reveal_shape as reveal_shape
    from shapeful.runtime.methods.numpy_like import concat as concat
    from shapeful.runtime.methods.numpy_like import stack as stack
    from shapeful.runtime.protos import from_proto as from_proto
    from shapeful.runtime.protos import to_proto as to_proto
    from shapeful.runtime.tensor import Tensor as Tensor
    from shapeful.runtime.tensor import unpickle_tensor as unpickle_tensor
    from shapeful.tracing.exporting import export as export
    from shapeful.tracing.fusing import Fused as Fused
    from shapeful.tracing.fusing import fuse as fuse
else:
    __all__ = [name for name in globals() if name.endswith("Error")] + list(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'shapeful' has no attribute {name!r}")
        home = import_module(_HOMES[name])
        globals()[name] = value = home if name == "op" else getattr(home, name)
        return value

    def __dir__():
        return sorted({*globals(), *_HOMES})
