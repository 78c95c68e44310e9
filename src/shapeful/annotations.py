"""The shape functions, and the dtype markers that jaxtyping does not export.

Type checkers see each as `Annotated`.
"""

from typing import TYPE_CHECKING

__all__ = [
    "AddGivenAxisSize",
    "FlattenedShape",
    "Float4e2m1fn",
    "Float6e2m3fn",
    "Float6e3m2fn",
    "Float8e8m0fnu",
    "GatheredShape",
    "KeepOrReduceDims",
    "PaddedShape",
    "PoolShape",
    "Reverse",
    "SlicedShape",
    "String",
    "TiledShape",
    "UnsqueezeShape",
]

if TYPE_CHECKING:
    from typing import Annotated as AddGivenAxisSize
    from typing import Annotated as FlattenedShape
    from typing import Annotated as Float4e2m1fn
    from typing import Annotated as Float6e2m3fn
    from typing import Annotated as Float6e3m2fn
    from typing import Annotated as Float8e8m0fnu
    from typing import Annotated as GatheredShape
    from typing import Annotated as KeepOrReduceDims
    from typing import Annotated as PaddedShape
    from typing import Annotated as PoolShape
    from typing import Annotated as Reverse
    from typing import Annotated as SlicedShape
    from typing import Annotated as String
    from typing import Annotated as TiledShape
    from typing import Annotated as UnsqueezeShape
else:
    from typing import Annotated

    from jaxtyping import AbstractDtype

    from shapeful.algebra.dtypes import MARKERS
    from shapeful.rules.shape_functions import NAMES, ShapeCall, parameters_used

    class _ShapeFunction:
        """Subscript it with an array type and an argument list: `Reverse[Tensor, "x"]`."""

        def __class_getitem__(cls, item):
            match item:
                case (array, str(text)):
                    parameters_used(cls.__name__, text)
                    return Annotated[array, ShapeCall(cls.__name__, text)]
            raise TypeError(f'write {cls.__name__}[Tensor, "x, ..."], with a type and a string')

    class String(AbstractDtype):
        """Strings, in any of the ways that NumPy holds them."""

        dtypes = ("object_", "str_", "bytes_", "str")

    for _name in set(__all__) - {"String"}:
        if _name in NAMES:
            globals()[_name] = type(_name, (_ShapeFunction,), {})
        else:
            _fields = {"dtypes": tuple(MARKERS[_name]), "__module__": __name__}
            globals()[_name] = type(AbstractDtype)(_name, (AbstractDtype,), _fields)
