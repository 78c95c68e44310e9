"""PyTorch, for the interpreter. torch is never imported.

* `calls.py` is the table of what each function gives, and `tensors.py` joins it to the interpreter.
* The layers of `torch.nn` are interpreted from the installed source, on a `Module` of our own:
  `modules.py` and `polyfills/torch.py`.
"""

from functools import partial
from typing import Final

from shapeful.algebra.size import UNKNOWN, CannotTell
from shapeful.analysis import iteration
from shapeful.analysis.run import Run
from shapeful.analysis.values import MISSING, Builtin, Unknown, Value, is_size
from shapeful.libraries.torch import contents, exporting, modules, tensors  # noqa: F401
from shapeful.libraries.torch.registry import LIBRARY

__all__ = ["LIBRARY"]

_POLYFILLED: Final = {
    "Module": "nn.Module nn.modules.Module nn.modules.module.Module",
    "LazyModuleMixin": "nn.modules.lazy.LazyModuleMixin",
    "DataParallel": "nn.DataParallel nn.parallel.DataParallel nn.parallel.DistributedDataParallel",
    "Function": "autograd.Function autograd.function.Function",
    "no_grad": "enable_grad inference_mode set_grad_enabled autograd.no_grad "
    "nn.attention.sdpa_kernel profiler.record_function autograd.profiler.record_function",
    "autocast": "amp.autocast",
    "_device_autocast": "cuda.amp.autocast cpu.amp.autocast",
    "_assert": "_check _check_value",
    "_checkpoint": "utils.checkpoint.checkpoint",
    "_checkpoint_sequential": "utils.checkpoint.checkpoint_sequential",
    "_pad_sequence": "nn.utils.rnn.pad_sequence",
    "_onnx_export": "onnx.export",
    "_export": "export.export",
    "_is_exporting": "onnx.is_in_onnx_export compiler.is_exporting",
    "_is_tracing": "jit.is_tracing _C._get_tracing_state _C._is_tracing",
}
"""The other names of what `polyfills/torch.py` defines."""
_WRAPPERS: Final = (
    "compile compiler.disable compiler.allow_in_graph compiler.assume_constant_result "
    "_dynamo.disable _dynamo.allow_in_graph jit.script jit.trace jit.unused jit.ignore jit.export "
    "jit.interface jit.script_if_tracing jit._script_if_tracing jit._overload jit._overload_method "
    "_jit_internal._copy_to_script_wrapper _jit_internal._overload _jit_internal._overload_method "
    "_jit_internal.unused fx.wrap _C._add_docstr autograd.Variable amp.custom_fwd amp.custom_bwd "
    "cuda.amp.custom_fwd cuda.amp.custom_bwd autograd.function.once_differentiable "
    "nn.utils.weight_norm nn.utils.spectral_norm nn.utils.remove_weight_norm "
    "nn.utils.parametrizations.weight_norm nn.utils.parametrizations.spectral_norm "
    "nn.utils.parametrizations.orthogonal sym_int sym_float"
)
"""These give something that has the shapes of their first argument."""
_NEVER: Final = (
    "jit.is_scripting _jit_internal.is_scripting compiler.is_compiling _dynamo.is_compiling "
    "compiler.is_dynamo_compiling _utils.is_compiling overrides.has_torch_function "
    "overrides.has_torch_function_unary overrides.has_torch_function_variadic "
    "backends.mha.get_fastpath_enabled backends.cudnn.is_acceptable"
)
"""The code is read as it runs eagerly, without the fused kernels, which give the same shapes."""


def _in_torch(names: str) -> list[str]:
    return [f"torch.{name}" for name in names.split()]


for _name, _others in _POLYFILLED.items():
    LIBRARY.aliases.update(dict.fromkeys(_in_torch(_others), f"torch.{_name}"))
LIBRARY.aliases["torchvision.utils._Image_fromarray"] = "PIL.Image.fromarray"
LIBRARY.function(*_in_torch(_NEVER), whole=True, spreads=True)(lambda run, *_: False)
LIBRARY.function("torch._not_followed")(lambda run: run.unknown("it is not followed", "outside"))
LIBRARY.function("torch.jit.annotate", whole=True)(lambda run, _, value: value)
LIBRARY.function("torch._C._log_api_usage_once torch.manual_seed")(lambda run, _: None)


@LIBRARY.function(*_in_torch(_WRAPPERS), whole=True, spreads=True)
def _unwrapped(run: Run, wrapped: Value = MISSING, /, *_: Value, **options: Value) -> Value:
    """With only options, it gives a decorator."""
    for name in ("model", "module", "fn"):
        wrapped = options.get(name, wrapped)
    return Builtin("torch.compile", _unwrapped, whole=True) if wrapped is MISSING else wrapped


def _filled(run: Run, tensor: Value, *_: Value, **__: Value) -> Value:
    contents.forget(run, tensor)
    return tensor


@LIBRARY.resolver
def _initialiser(name: str) -> Value:
    """`torch.nn.init.normal_` and its like change no shape."""
    if name.startswith("torch.nn.init.") and name.endswith("_") and not name.endswith("__"):
        return Builtin(name, _filled, whole=True)
    return MISSING


def _repeated(count: int, run: Run, value: Value) -> Value:
    """`_pair` and its like. What is not known is some ints, whether it is one or several."""
    if isinstance(value, Unknown):
        return (UNKNOWN,) * count
    return (
        (value,) * count
        if is_size(value) or isinstance(value, float | None)
        else iteration.items_of(run, value)
    )


@LIBRARY.function("torch.nn.modules.utils._reverse_repeat_tuple")
def _reversed_and_repeated(run: Run, sizes: Value, times: Value) -> Value:
    """Each convolution calls it, so it is worth not interpreting."""
    items = iteration.items_of(run, sizes)
    if type(items) is not tuple or type(times) is not int:
        raise CannotTell
    return tuple(each for each in items[::-1] for _ in range(times))


for _count, _name in enumerate(("_single", "_pair", "_triple", "_quadruple"), 1):
    LIBRARY.function(f"torch.nn.modules.utils.{_name}")(partial(_repeated, _count))
