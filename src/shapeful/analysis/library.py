"""How a library tells the interpreter what its names mean.

    library = Library()

    @library.function("math.sqrt")
    def square_root(run: Run, x: Value) -> Value: ...

A name is looked up by its dotted path, and a method by its class's: `numpy.ndarray.sum`. What is
not there is looked for among the library's polyfills, which are Python for the interpreter to run.
Any other name is `External`, and a call of it gives an unknown value.

A class may also have two methods that Python does not know. `__any__(cls)` makes the instance that
a parameter annotated with the class stands for. `__assume__(self, name, value)` is called on the
branch where a test such as `image.mode == "RGB"` has found an attribute's value.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from shapeful.analysis.values import MISSING, OBJECT, Builtin, Class, Value

_F = TypeVar("_F", bound=Callable[..., Value])


class Library:
    def __init__(
        self,
        *,
        polyfills: Path | None = None,
        follows: Callable[[str], bool] = lambda module: False,
        changes: Callable[[str], bool] = lambda name: False,
    ) -> None:
        self.values: dict[str, Value] = {}
        self.aliases: dict[str, str] = {}
        """Names that mean what another does, which may be a polyfill's."""
        self.polyfills = polyfills
        """A folder in which `a/b.py` has names of the module `a.b`. There, `class list_methods`
        has methods for the library's own class `list`."""
        self.follows = follows
        """Whether a module's installed source is interpreted. `values` still come first."""
        self.changes = changes
        """Whether a call that has no rule may change its arguments, or hand them on."""
        self.last_resort: Callable[[str], Value] = lambda name: MISSING
        self._resolvers: list[Callable[[str], Value]] = []

    def function(self, *names: str, **flags: bool) -> Callable[[_F], _F]:
        """Each string may hold several names. The flags are those of `Builtin`."""

        def register(handler: _F) -> _F:
            for name in " ".join(names).split():
                self.values[name] = Builtin(name, handler, **flags)
            return handler

        return register

    def methods(
        self, cls: Class | tuple[Class, ...], names: str, **flags: bool
    ) -> Callable[[_F], _F]:
        owners = cls if isinstance(cls, tuple) else (cls,)
        return self.function(*(f"{c.name}.{n}" for c in owners for n in names.split()), **flags)

    def define(self, name: str, *bases: Class, complete: bool = False, display: str = "") -> Class:
        """A class. Calling it calls its `__new__`, if it has one."""
        cls = Class(name, *bases or (OBJECT,), complete=complete, display=display)
        self.values[name] = cls
        return cls

    def resolver(self, resolve: _F) -> _F:
        """Add a function from a dotted name to its value or `MISSING`, as for a table."""
        self._resolvers.append(resolve)
        return resolve

    def fallback(self, resolve: _F) -> _F:
        """Set the resolver that is asked after the polyfills."""
        self.last_resort = resolve
        return resolve

    def find(self, name: str) -> Value:
        if name not in self.values:
            found = (resolve(name) for resolve in self._resolvers)
            if (value := next((each for each in found if each is not MISSING), MISSING)) is MISSING:
                return MISSING
            self.values[name] = value
        return self.values[name]
