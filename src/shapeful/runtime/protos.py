"""Tensors to and from ONNX's `TensorProto`."""

from os import PathLike, fspath

import numpy as np
from onnx import TensorProto, checker, helper, numpy_helper

from shapeful.algebra import dtypes
from shapeful.errors import ModelError
from shapeful.ndarrays import Array
from shapeful.runtime.tensor import Tensor, wrap


def to_proto(x: Tensor | Array, name: str = "") -> TensorProto:
    """The tensor as a `TensorProto`, which has no place for labels."""
    array = (x if isinstance(x, Tensor) else wrap(np.asanyarray(x))).numpy()
    if array.dtype != object:
        return numpy_helper.from_array(array, name)
    proto = helper.make_tensor(name, TensorProto.STRING, [0], [])
    proto.dims[:] = array.shape
    proto.string_data.extend(item.encode() for item in array.flat)
    return proto


def from_proto(proto: TensorProto, base_dir: str | PathLike[str] = "") -> Tensor:
    """The tensor in typed fields, in `raw_data`, or in an external file under `base_dir`."""
    if proto.data_type == TensorProto.STRING:
        # onnx reads strings through a `U` array, which drops trailing NULs.
        def read() -> Array:
            return np.array(list(proto.string_data), object).reshape(tuple(proto.dims))
    else:

        def read() -> Array:
            # onnx loads external data into the message that it is given.
            own = TensorProto()
            own.CopyFrom(proto)
            array = numpy_helper.to_array(own, fspath(base_dir))
            name = dtypes.ONNX_NAMES[proto.data_type]
            if array.dtype.name != name:
                raise TypeError(f"{name} needs onnx 1.19 or later")
            return array

    try:
        return wrap(read())
    except (ValueError, TypeError, KeyError, OSError, checker.ValidationError) as error:
        raise ModelError(f"tensor {proto.name!r} cannot be read: {error}") from None
