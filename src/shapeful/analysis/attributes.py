"""Reading and writing attributes, with Python's order of lookup and its descriptors.

`block.weight` is the first of: a data descriptor of the class, such as a property, the instance's
own slot, an attribute of the class or its bases, and what `__getattr__` gives.
"""

from typing import Final

from shapeful.analysis import containers, paths
from shapeful.analysis.annotations import shape_hints
from shapeful.analysis.escapes import escape, store, unknown_code_runs
from shapeful.analysis.run import Run
from shapeful.analysis.syntax import is_placeholder
from shapeful.analysis.values import (
    CLASSMETHOD,
    INEXACT,
    MISSING,
    OBJECT,
    OPEN,
    PROPERTY,
    STATICMETHOD,
    Alias,
    Bound,
    Builtin,
    Class,
    Either,
    External,
    Function,
    Lazy,
    Module,
    Namespace,
    Obj,
    Super,
    Unknown,
    Value,
    class_of,
    options_of,
)

_HOOKS: Final = frozenset(
    ("__getattribute__", "__getattr__", "__setattr__", "__get__", "__set__", "__set_name__",
     "__new__", "__init_subclass__", "__class_getitem__", "__missing__", "__post_init__")
)  # fmt: skip
"""A base class that is not known is taken not to have these."""


def lookup(run: Run, cls: Class, name: str, after: Class | None = None) -> tuple[Value, Class]:
    """A class's attribute as it is stored, and the class that has it."""
    mro = cls.mro[cls.mro.index(after) + 1 :] if after in cls.mro else cls.mro
    opaque = None
    for each in mro:
        if name in each.slots:
            return each.slots[name], each
        if each.node is None and not (each is OBJECT and opaque):
            if (found := run.find(f"{each.name}.{name}")) is not MISSING:
                return found, each
            if not each.complete and name not in _HOOKS:
                opaque = opaque or each
    return (External(f"{opaque.name}.{name}"), opaque) if opaque else (MISSING, OBJECT)


def special(run: Run, value: Value, name: str) -> Value:
    """A method that Python looks up on the class, bound to the value, or `MISSING`."""
    cls = class_of(value)
    return MISSING if cls is None else _bound(run, *lookup(run, cls, name), value, cls)


def _bound(run: Run, found: Value, home: Class, instance: Value, cls: Class) -> Value:
    """What a class's attribute gives when it is read. Without an instance that is `MISSING`."""
    kind = type(found)
    if kind is Function or (kind is Builtin and (home.node is None or found.name[-2:] == "__")):
        if instance is MISSING:
            return found
        if kind is Builtin and found.is_property:
            return run.call(found, [instance], {})
        return Bound(found, instance)
    if kind is Either:
        return paths.for_each_option(run, found, lambda e: _bound(run, e, home, instance, cls))
    if kind is not Obj:
        return found
    if found.cls is STATICMETHOD:
        return found.slots["__func__"]
    if found.cls is CLASSMETHOD:
        return Bound(found.slots["__func__"], cls)
    if found.cls is PROPERTY:
        return found if instance is MISSING else run.call(found.slots["fget"], [instance], {})
    if found.cls.node and (getter := special(run, found, "__get__")) is not MISSING:
        return run.call(getter, [None if instance is MISSING else instance, cls], {})
    return found


def get(run: Run, owner: Value, name: str) -> Value:
    """`owner.name`. It is, or may be, `MISSING`. A module's are for `imports` to find."""
    kind = type(owner)
    if kind is External:
        return run.named(f"{owner.name}.{name}")
    if isinstance(owner, Unknown):
        known = MISSING if owner.cls is None else run.find(f"{owner.cls.name}.{name}")
        return Bound(known, owner) if type(known) is Builtin else owner.derived()
    if kind is Class:
        return _of_class(run, owner, name)
    if kind is Super:
        return _of_super(run, owner, name)
    if kind is Alias:
        return owner.args if name == "__args__" else run.attribute(owner.origin, name)
    if kind is Bound:
        own = {"__self__": owner.receiver, "__func__": owner.function}
        return own[name] if name in own else get(run, owner.function, name)
    if kind is Builtin:
        return (
            owner.name.rpartition(".")[2]
            if name == "__name__"
            else run.named(f"{owner.name}.{name}")
        )
    if kind is Function:
        return _of_function(run, owner, name)
    cls = class_of(owner)
    if cls is None:
        return Unknown("lost")
    if cls.node is None:
        return plain_get(run, owner, name)
    hook, home = lookup(run, cls, "__getattribute__")
    found = plain_get(run, owner, name) if home.node is None else _hooked(run, hook, owner, name)
    if any(each is MISSING for each in options_of(found)):
        fallback, _ = lookup(run, cls, "__getattr__")
        if fallback is not MISSING:
            return containers.present(found, _hooked(run, fallback, owner, name))
    return found


def _hooked(run: Run, hook: Value, owner: Value, name: str) -> Value:
    return paths.catching(
        run, lambda: run.call(hook, [owner, name], {}), "AttributeError", lambda: MISSING
    )


def plain_get(run: Run, owner: Value, name: str) -> Value:
    """`object.__getattribute__`."""
    cls = class_of(owner) or OBJECT
    slots = owner.slots if isinstance(owner, Obj) else {}
    if name == "__class__":
        return cls
    if name == "__dict__" and type(owner) is Obj:
        return Namespace(owner)
    found, home = lookup(run, cls, name)
    if name in slots and not _is_data_descriptor(run, found):
        own = slots[name]
        if type(own) is Either and found is not MISSING:
            return containers.present(own, _bound(run, found, home, owner, cls))
        return own
    if INEXACT in slots and _may_be_overridden(run, cls, name, found):
        return Unknown("given", run.loss(f"a subclass of {cls.name} decides what `{name}` is"))
    if OPEN in slots and type(found) not in (Function, Builtin, Obj):
        return slots[OPEN]
    return _bound(run, found, home, owner, cls)


def _is_data_descriptor(run: Run, found: Value) -> bool:
    return type(found) is Obj and (
        found.cls is PROPERTY or lookup(run, found.cls, "__set__")[0] is not MISSING
    )


def _may_be_overridden(run: Run, cls: Class, name: str, found: Value) -> bool:
    if type(found) is Function:
        # An override must keep to the shapes that the method declares.
        if "return" in shape_hints(run, found):
            return False
        if is_placeholder(found.node):
            return True
    return any(name in each.slots for each in descendants(cls))


def descendants(cls: Class) -> list[Class]:
    return [each for child in cls.subclasses for each in (child, *descendants(child))]


def _of_class(run: Run, cls: Class, name: str) -> Value:
    short = cls.name.rpartition(".")[2]
    own = {"__name__": short, "__qualname__": short, "__mro__": cls.mro, "__bases__": cls.bases}
    if name in own:
        return cls.slots.get(name, own[name])
    if name in ("__class__", "__dict__"):
        return cls.cls if name == "__class__" else Namespace(cls)
    if name == "__module__" and cls.node is None:
        return cls.name.rpartition(".")[0]
    found, home = lookup(run, cls, name)
    if found is not MISSING:
        return _bound(run, found, home, MISSING, cls)
    found = special(run, cls, name)
    if found is MISSING and (fallback := lookup(run, cls.cls, "__getattr__")[0]) is not MISSING:
        return _hooked(run, fallback, cls, name)
    return found


def _of_super(run: Run, proxy: Super, name: str) -> Value:
    receiver = proxy.receiver
    on_class = type(receiver) is Class and proxy.after in receiver.mro
    cls = receiver if on_class else class_of(receiver)
    if cls is None or isinstance(receiver, Unknown):
        return Unknown("lost")
    found, home = lookup(run, cls, name, proxy.after)
    if name == "__new__":
        return found
    unbound = on_class and name not in ("__init_subclass__", "__class_getitem__")
    return _bound(run, found, home, MISSING if unbound else receiver, cls)


def _of_function(run: Run, function: Function, name: str) -> Value:
    if name in function.slots:
        return function.slots[name]
    match name:
        case "__name__":
            return function.name
        case "__qualname__":
            outer = function.owner.slots.get("__qualname__") if function.owner else None
            return f"{outer}.{function.name}" if outer else function.name
        case "__code__":
            return special(run, function, name)
        case "__module__":
            return function.scope.module.name
        case "__dict__":
            return Namespace(function)
        case "__call__":
            return function
        case "__get__" | "__doc__" | "__annotations__" | "__globals__":
            return Unknown()
        case "__defaults__" | "__kwdefaults__" | "__closure__" | "__class__":
            return Unknown()
    return MISSING


def assign(run: Run, owner: Value, name: str, value: Value) -> None:
    """`owner.name = value`."""
    if type(owner) is Either:
        paths.for_each_option(run, owner, lambda each: assign(run, each, name, value))
    elif isinstance(owner, Module | Function | Class):
        if type(owner) is Module:
            # This runs its top level, which would otherwise come later and undo the write.
            run.attribute(owner, "__name__")
        store(run, owner, name, value)
    elif isinstance(owner, Obj):
        run.call(special(run, owner, "__setattr__"), [name, value], {})
    elif owner is None:
        paths.throw(run, "AttributeError")
    else:
        escape(run, [value])
        unknown_code_runs(run)


def plain_assign(run: Run, owner: Value, name: Value, value: Value) -> None:
    """`object.__setattr__`."""
    if not isinstance(owner, Obj) or type(name) is not str:
        escape(run, [owner, value])
        return
    if name in ("__class__", "__dict__") and not run.frame.source.installed:
        escape(run, [owner, value])
        return
    found, _ = lookup(run, owner.cls, name)
    if not _is_data_descriptor(run, found):
        store(run, owner, name, value)
    elif found.cls is not PROPERTY:
        run.call(special(run, found, "__set__"), [owner, value], {})
    elif found.slots.get("fset") is None:
        paths.throw(run, "AttributeError")
    else:
        run.call(found.slots["fset"], [owner, value], {})


def forced(value: Value) -> Value:
    return value.force() if type(value) is Lazy else value
