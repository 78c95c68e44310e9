"""A module that uses no shape annotations is checked too, but gets no suspicions."""

from typing import assert_type

import numpy as np
from numpy_code import MEAN, model

assert_type(np.zeros((2, 3)), np.ndarray[tuple[int, int], np.dtype[np.float64]])
np.zeros(2) + np.zeros(3)  # E: shape
model(np.moveaxis(model(np.zeros((1, 3, 2, 2), np.float32)), 0, 1))  # E: shape
model(MEAN.astype(np.float32)[None, :, None, None])
model(model(np.zeros((1, 3, 2, 2), np.float32)))  # E: shape
np.zeros((2, 3)).reshape(3, 2)
