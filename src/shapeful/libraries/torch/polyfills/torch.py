"""The parts of torch that are easier said in Python. `library.py` gives them their usual names."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import torch


class _State:
    def __init__(self) -> None:
        self.default_dtype = torch.float32
        self.autocast = self.exporting = self.tracing = False


_state = _State()


def get_default_dtype() -> Any:
    return _state.default_dtype


def set_default_dtype(d: Any) -> None:
    _state.default_dtype = d


def set_default_tensor_type(t: Any) -> None:
    _state.default_dtype = torch.empty(0).type(t).dtype


def is_tensor(obj: object) -> bool:
    return isinstance(obj, torch.Tensor)


def sym_max(a: int, b: int) -> int:
    return max(a, b)


def sym_min(a: int, b: int) -> int:
    return min(a, b)


def _assert(condition: object, message: object = None) -> None:
    assert condition


class _SizeType(type):
    def __instancecheck__(cls, value: object) -> bool:
        """A shape is a plain tuple here, so any tuple of ints may be one."""
        ints = isinstance(value, tuple) and all(isinstance(each, int) for each in value)
        return ints and bool(torch.empty(()))


class Size(metaclass=_SizeType):
    def __new__(cls, sizes: Sequence[Any] = ()) -> Any:
        return tuple(each if isinstance(each, int) else int(each) for each in sizes)


class no_grad:
    """A context manager, or a decorator, that changes no shape and no dtype."""

    def __new__(cls, wrapped: Any = None, *_: object, **__: object) -> Any:
        return wrapped if type(wrapped) is type(is_tensor) else super().__new__(cls)

    def __enter__(self) -> None:
        return None

    def __exit__(self, *_: object) -> None:
        return None

    def __call__(self, function: Any) -> Any:
        return function


class autocast:
    def __init__(
        self, device_type: object, dtype: object = None, enabled: bool = True, **_: object
    ) -> None:
        self.enabled = enabled

    def __enter__(self) -> None:
        self.before = _state.autocast
        torch._set_for_now(autocast=self.enabled)

    def __exit__(self, *_: object) -> None:
        torch._set_for_now(autocast=self.before)

    def __call__(self, function: Callable[..., object]) -> Callable[..., object]:
        def decorated(*args: object, **kwargs: object) -> object:
            with self:
                return function(*args, **kwargs)

        return decorated


def _device_autocast(enabled: bool = True, *_: object, **__: object) -> autocast:
    return autocast(None, enabled=enabled)


def is_autocast_enabled(device_type: object = None) -> bool:
    return _state.autocast


class _Hook:
    def __init__(self, function: Any, before: bool, with_kwargs: bool) -> None:
        self.function = function
        self.before, self.with_kwargs = before, with_kwargs

    def remove(self) -> None:
        self.function = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


class Module(torch._ModuleBase):  # type: ignore[misc]
    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def __init_subclass__(cls, **kwargs: object) -> None:
        # Filling in weights changes no shape, and would take most of the time.
        if cls.__module__.startswith("torch.nn.modules."):
            cls.reset_parameters = Module.zero_grad

    def forward(self, *args: object, **kwargs: object) -> Any:
        raise NotImplementedError

    def _call_impl(self, *args: object, **kwargs: object) -> Any:
        return self.forward(*args, **kwargs)

    def _call_with_hooks(self, *args: Any, **kwargs: Any) -> Any:
        hooks = [each for each in self._hooks if each.function is not None]
        for hook in hooks:
            if hook.before and hook.with_kwargs:
                args, kwargs = hook.function(self, args, kwargs) or (args, kwargs)
            elif hook.before and (changed := hook.function(self, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        result = self.forward(*args, **kwargs)
        for hook in hooks:
            given = (args, kwargs) if hook.with_kwargs else (args,)
            if not hook.before and (changed := hook.function(self, *given, result)) is not None:
                result = changed
        return result

    def _add_hook(self, function: Any, before: bool, prepend: bool, with_kwargs: bool) -> _Hook:
        hooks: list[_Hook] = self.__dict__.setdefault("_hooks", [])
        hook = _Hook(function, before, with_kwargs)
        hooks.insert(0 if prepend else len(hooks), hook)
        return hook

    def register_forward_pre_hook(
        self, hook: Any, *, prepend: bool = False, with_kwargs: bool = False
    ) -> _Hook:
        return self._add_hook(hook, True, prepend, with_kwargs)

    def register_forward_hook(
        self, hook: Any, *, prepend: bool = False, with_kwargs: bool = False, **_: object
    ) -> _Hook:
        return self._add_hook(hook, False, prepend, with_kwargs)

    def children(self) -> Iterator["Module"]:
        return iter(tuple(each for _, each in self.named_children()))

    def named_parameters(self, prefix: str = "", recurse: bool = True, **_: object) -> Any:
        return iter(self._named_tensors("parameters", prefix, recurse))

    def named_buffers(self, prefix: str = "", recurse: bool = True, **_: object) -> Any:
        return iter(self._named_tensors("buffers", prefix, recurse))

    def parameters(self, recurse: bool = True) -> Any:
        return iter(self._tensors("parameters", recurse))

    def buffers(self, recurse: bool = True) -> Any:
        return iter(self._tensors("buffers", recurse))

    def get_submodule(self, target: str) -> Any:
        found = self
        for name in target.split(".") if target else ():
            found = getattr(found, name)
        return found

    get_parameter = get_buffer = get_submodule

    def set_submodule(self, target: str, module: "Module", strict: bool = False) -> None:
        path, _, name = target.rpartition(".")
        setattr(self.get_submodule(path), name, module)

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        for each in self._bottom_up():
            fn(each)
        return self

    def eval(self) -> Any:
        return self.train(False)

    def float(self) -> Any:
        return self._convert(torch.float32)

    def double(self) -> Any:
        return self._convert(torch.float64)

    def half(self) -> Any:
        return self._convert(torch.float16)

    def bfloat16(self) -> Any:
        return self._convert(torch.bfloat16)

    def cpu(self, *_: object, **__: object) -> Self:
        return self

    cuda = xpu = to_empty = share_memory = requires_grad_ = cpu

    def zero_grad(self, *_: object, **__: object) -> None:
        return None

    compile = zero_grad

    def state_dict(self, *_: object, **__: object) -> Any:
        """What torch would give here is not followed, and changes no shape."""
        return torch._not_followed()

    load_state_dict = extra_repr = _load_from_state_dict = _get_name = state_dict
    register_full_backward_hook = register_full_backward_pre_hook = state_dict
    register_load_state_dict_pre_hook = register_load_state_dict_post_hook = state_dict
    _register_load_state_dict_pre_hook = _register_state_dict_hook = state_dict
    register_state_dict_pre_hook = register_state_dict_post_hook = register_backward_hook = (
        state_dict
    )


class LazyModuleMixin:
    cls_to_become = None

    def __init__(self: Any, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **kwargs)
        self._is_lazy = True
        self.register_forward_pre_hook(LazyModuleMixin._infer_parameters, with_kwargs=True)

    def has_uninitialized_params(self: Any) -> Any:
        return self._is_lazy

    def _infer_parameters(self: Any, args: Any, kwargs: Any) -> None:
        if self._is_lazy:
            self.initialize_parameters(*args, **kwargs)
            self._is_lazy = False


class DataParallel(Module):
    def __init__(self, module: Module, *_: object, **__: object) -> None:
        self.module = module

    def forward(self, *args: object, **kwargs: object) -> Any:
        return self.module(*args, **kwargs)


class _Context:
    def save_for_backward(self, *tensors: object, **_: object) -> None:
        return None

    save_for_forward = mark_dirty = mark_non_differentiable = save_for_backward
    set_materialize_grads = save_for_backward


class Function:
    forward: Any

    @classmethod
    def apply(cls, *args: object, **kwargs: object) -> Any:
        if hasattr(cls, "setup_context"):
            return cls.forward(*args, **kwargs)
        return cls.forward(_Context(), *args, **kwargs)


def _checkpoint(
    function: Any,
    *args: object,
    use_reentrant: object = None,
    context_fn: object = None,
    determinism_check: object = None,
    debug: object = None,
    early_stop: object = None,
    preserve_rng_state: object = None,
    **kwargs: object,
) -> Any:
    return function(*args, **kwargs)


def _checkpoint_sequential(functions: Any, segments: int, input: Any, **_: object) -> Any:
    for function in functions:
        input = function(input)
    return input


def _pad_sequence(sequences: Any, batch_first: bool = False, *_: object, **__: object) -> Any:
    count, longest = len(sequences), max(len(each) for each in sequences)
    leading = (count, longest) if batch_first else (longest, count)
    return sequences[0].new_empty((*leading, *sequences[0].shape[1:]))


def _is_exporting() -> bool:
    return _state.exporting


def _is_tracing() -> bool:
    return _state.tracing


def _onnx_export(
    model: Any,
    args: Any = (),
    f: Any = None,
    *,
    kwargs: Any = None,
    input_names: Any = None,
    dynamic_axes: Any = None,
    dynamic_shapes: Any = None,
    dynamo: bool = True,
    **_: object,
) -> Any:
    open(f, "wb").close()
    args = args if isinstance(args, tuple) else (args,)
    if not dynamo and kwargs is None and args and isinstance(args[-1], dict):
        args, kwargs = args[:-1], args[-1]
    inputs = torch._dynamic_inputs(
        model, args, kwargs or {}, input_names, dynamic_axes, dynamic_shapes
    )
    if isinstance(inputs, tuple):
        torch._set_for_now(exporting=True, tracing=not dynamo)
        model(*inputs[0], **inputs[1])
        torch._set_for_now(exporting=False, tracing=False)
    return torch._not_followed()


def _export(
    mod: Any, args: Any, kwargs: Any = None, *, dynamic_shapes: Any = None, **_: object
) -> Any:
    return _onnx_export(mod, args, kwargs=kwargs, dynamic_shapes=dynamic_shapes)
