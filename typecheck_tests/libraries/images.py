"""OpenCV and Pillow."""

import copy

import cv2
import numpy as np
from jaxtyping import Float32, UInt8
from PIL import Image, ImageEnhance, ImageOps

from shapeful import reveal_shape


def reading(path: str) -> None:
    reveal_shape(cv2.imread(path))  # N: UInt8[np.ndarray, "_ _ 3"]
    reveal_shape(cv2.imread(path, cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION))  # N: UInt8[np.ndarray, "_ _"]
    reveal_shape(cv2.imread(path, cv2.IMREAD_UNCHANGED))  # N: Shaped[np.ndarray, "_ _ ..."]


def letterbox(image: UInt8[np.ndarray, "h w 3"]) -> Float32[np.ndarray, "1 3 64 96"]:
    height, width = image.shape[:2]
    scale = min(64 / height, 96 / width)
    new_width, new_height = int(width * scale), int(height * scale)
    small = cv2.resize(image, (new_width, new_height), interpolation=cv2.INTER_AREA)
    top, left = (64 - new_height) // 2, (96 - new_width) // 2
    padded = cv2.copyMakeBorder(small, top, 64 - new_height - top, left, 96 - new_width - left, cv2.BORDER_CONSTANT)
    reveal_shape(padded)  # N: UInt8[np.ndarray, "64 96 3"]
    return cv2.dnn.blobFromImage(padded, 1 / 255, swapRB=True)


def channels(image: UInt8[np.ndarray, "h w 3"]) -> None:
    b, g, r = cv2.split(image)
    reveal_shape(cv2.merge([r, g, b, b]))  # N: UInt8[np.ndarray, "h w 4"]
    reveal_shape(cv2.createCLAHE(2.0).apply(b))  # N: UInt8[np.ndarray, "h w"]
    _, mask = cv2.threshold(g, 0, 255, cv2.THRESH_BINARY + cv2.THRESH_OTSU)
    for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        reveal_shape(contour)  # N: Int32[np.ndarray, "_ 1 2"]
    cv2.cvtColor(mask, cv2.COLOR_BGR2GRAY)  # E: shape
    cv2.cvtColor(image / 255, cv2.COLOR_BGR2RGB)  # E: dtype
    cv2.resize(image, (image.shape[1] / 2, 32))  # E: shape


def frames(given: cv2.VideoCapture) -> None:
    reveal_shape(given.read()[1])  # N: UInt8[np.ndarray, "_ _ 3"]
    capture = cv2.VideoCapture(0)
    capture.set(cv2.CAP_PROP_FPS, 30)
    while capture.isOpened():
        ok, frame = capture.read()
        if not ok:
            break
        reveal_shape(cv2.resize(frame, (64, 48)))  # N: UInt8[np.ndarray, "48 64 3"]
    capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
    reveal_shape(capture.read()[1])  # N: Shaped[np.ndarray, "_ _ ..."]


def opened(path: str) -> None:
    with Image.open(path) as picture:
        upright = ImageOps.exif_transpose(picture).convert("RGB")
    reveal_shape(np.asarray(ImageOps.fit(upright, (32, 24))))  # N: UInt8[np.ndarray, "24 32 3"]
    reveal_shape(np.asarray(ImageEnhance.Contrast(upright).enhance(2)))  # N: UInt8[np.ndarray, "_ _ 3"]


def converted_only_if_needed(picture: Image.Image) -> None:
    reveal_shape(np.asarray(picture, np.float32))  # N: Float32[np.ndarray, "_ _ ..."]
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    reveal_shape(np.array(picture))  # N: UInt8[np.ndarray, "_ _ 3"]


def centre_crop(picture: Image.Image) -> None:
    width, height = picture.size
    left, top = (width - 224) // 2, (height - 200) // 2
    reveal_shape(np.array(picture.convert("L").crop((left, top, left + 224, top + 200))))  # N: UInt8[np.ndarray, "200 224"]


def changed_in_place(image: UInt8[np.ndarray, "h w 3"]) -> None:
    picture = Image.fromarray(image)
    alias, kept = picture, copy.deepcopy(picture)
    reveal_shape(np.array(picture.transpose(Image.Transpose.ROTATE_90)))  # N: UInt8[np.ndarray, "w h 3"]
    alias.putalpha(255)
    reveal_shape(np.array(picture))  # N: UInt8[np.ndarray, "h w 4"]
    alias.thumbnail((8, 8))
    reveal_shape(np.array(picture))  # N: UInt8[np.ndarray, "_ _ 4"]
    reveal_shape(np.array(kept))  # N: UInt8[np.ndarray, "h w 3"]
    Image.fromarray(image / 255)  # E: dtype
    Image.fromarray(image[None])  # E: shape


def _as_array(source: Image.Image | np.ndarray) -> np.ndarray:
    return np.array(source)[..., ::-1] if isinstance(source, Image.Image) else source[None]


def told_apart() -> None:
    reveal_shape(_as_array(Image.new("RGB", (4, 2))))  # N: UInt8[np.ndarray, "2 4 3"]
    reveal_shape(_as_array(np.zeros(3)))  # N: Float64[np.ndarray, "1 3"]
