"""An ordinary error stays one inside the argument of a function with shapes."""

import numpy as np
from jaxtyping import Float32


def total(x: Float32[np.ndarray, "n"] | None) -> float:
    return 0 if x is None else float(x.sum())


total(np.zeros(6, np.float32))
total(np.zeros(np.float32, (6, 2, 3)))  # type: ignore[call-overload]
