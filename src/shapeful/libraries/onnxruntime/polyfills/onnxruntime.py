import threading
from typing import Any

import numpy as np
import onnxruntime


def _empty(shape: Any, element_type: Any) -> Any:
    # An int is one of ONNX's numbers for a dtype.
    dtype = onnxruntime._numpy_dtype(element_type) if type(element_type) is int else element_type
    return np.empty(shape, dtype)


class OrtValue:
    def __init__(self, ortvalue: Any) -> None:
        self._array = ortvalue

    @staticmethod
    def ortvalue_from_numpy(numpy_obj: Any, *_: Any, **__: Any) -> Any:
        return OrtValue(numpy_obj)

    @staticmethod
    def ortvalue_from_shape_and_type(shape: Any, element_type: Any, *_: Any, **__: Any) -> Any:
        return OrtValue(_empty(shape, element_type))

    def numpy(self) -> Any:
        return self._array

    def shape(self) -> Any:
        return list(self._array.shape)

    def update_inplace(self, data: Any) -> None:
        pass


class IOBinding(onnxruntime._Bindings):  # type: ignore[misc]
    def __init__(self, session: Any) -> None:
        self._feed: dict[str, Any] = {}
        self._wanted: dict[str, None] = {}
        self._results: list[Any] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._feed[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self._feed[name] = ortvalue.numpy()

    def bind_input(
        self, name: str, device_type: Any, device_id: Any, element_type: Any, shape: Any, *_: Any,
        **__: Any,
    ) -> None:  # fmt: skip
        self._feed[name] = _empty(shape, element_type)

    def bind_output(self, name: str, *_: Any, **__: Any) -> None:
        self._wanted[name] = None

    bind_ortvalue_output = bind_output

    def clear_binding_inputs(self) -> None:
        self._feed = {}

    def clear_binding_outputs(self) -> None:
        self._wanted, self._results = {}, []

    def synchronize_inputs(self) -> None:
        pass

    synchronize_outputs = synchronize_inputs

    def copy_outputs_to_cpu(self) -> Any:
        return list(self._results)

    def get_outputs(self) -> Any:
        return [OrtValue(each) for each in self._results]


class InferenceSession_methods:
    def io_binding(self) -> Any:
        return IOBinding(self)

    def run_with_iobinding(self: Any, iobinding: Any, run_options: Any = None) -> None:
        iobinding._results = self.run(list(iobinding._wanted), iobinding._feed)

    def run_with_ort_values(
        self: Any, output_names: Any, input_dict_ort_values: Any, run_options: Any = None
    ) -> Any:
        feed = {name: each.numpy() for name, each in input_dict_ort_values.items()}
        return [OrtValue(each) for each in self.run(output_names, feed)]

    def run_async(
        self: Any, output_names: Any, input_feed: Any, callback: Any, user_data: Any,
        run_options: Any = None,
    ) -> None:  # fmt: skip
        threading.Thread(target=callback, args=(self.run(output_names, input_feed), user_data, ""))
