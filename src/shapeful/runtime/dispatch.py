"""Where an operator call goes, for the modules that `eager` itself needs and so cannot import it.

dispatch.apply("Transpose", (x,), {"perm": (1, 0)})
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Final, Protocol

if TYPE_CHECKING:
    from shapeful.runtime.tensor import Tensor

apply: Callable[..., "Tensor"]
"""`eager.call`, which puts itself here."""


class Tracer(Protocol):
    """Takes the arguments of `apply` in place of the engine."""

    def __call__(
        self,
        callee: str,
        inputs: Sequence[Any],
        attributes: Any,
        outputs: int | None,
        /,
    ) -> Any: ...


TRACER: Final[ContextVar[Tracer | None]] = ContextVar("tracer", default=None)
