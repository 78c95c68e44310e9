"""The usual transforms of `v2`, which look up their kernels in ways that are not followed.

On one image each gives what its namesake in `torchvision.transforms` does.
"""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import transforms


class _OnOneImage(torch.nn.Module):  # type: ignore[misc]
    def forward(self, *inputs: Any) -> Any:
        if len(inputs) == 1 and isinstance(inputs[0], (torch.Tensor, Image.Image, np.ndarray)):
            return self.on_image(inputs[0])
        return torch._not_followed()


def _like(name: str) -> type:
    class Transform(_OnOneImage):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            self.args, self.kwargs = args, kwargs

        def on_image(self, image: Any) -> Any:
            if isinstance(image, np.ndarray) and not name.startswith("To"):
                return image
            return getattr(transforms, name)(*self.args, **self.kwargs)(image)

    return Transform


CenterCrop = _like("CenterCrop")
ColorJitter = _like("ColorJitter")
ConvertImageDtype = _like("ConvertImageDtype")
GaussianBlur = _like("GaussianBlur")
Grayscale = _like("Grayscale")
Normalize = _like("Normalize")
Pad = _like("Pad")
RandomCrop = _like("RandomCrop")
RandomErasing = _like("RandomErasing")
RandomHorizontalFlip = _like("RandomHorizontalFlip")
RandomResizedCrop = _like("RandomResizedCrop")
RandomRotation = _like("RandomRotation")
RandomVerticalFlip = _like("RandomVerticalFlip")
Resize = _like("Resize")
ToPILImage = _like("ToPILImage")


class ToImage(_OnOneImage):
    def on_image(self, image: Any) -> Any:
        if isinstance(image, np.ndarray):
            return torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)
        if isinstance(image, Image.Image):
            return transforms.functional.pil_to_tensor(image)
        return image[None] if image.ndim == 2 else image


class PILToTensor(ToImage):
    def on_image(self, image: Any) -> Any:
        return super().on_image(image) if isinstance(image, Image.Image) else image


class ToDtype(_OnOneImage):
    def __init__(self, dtype: Any, scale: bool = False) -> None:
        self.dtype = dtype

    def on_image(self, image: Any) -> Any:
        return image.to(self.dtype) if isinstance(image, torch.Tensor) else image
