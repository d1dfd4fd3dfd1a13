"""Embeds product images, and finds the nearest among a snapshot's."""

import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch.nn.functional import normalize
from transformers import AutoModel

from steerline.errors import invalid
from steerline_evaluators.config import ScoringConfig
from steerline_evaluators.queries.index import IMAGE_CATEGORIES
from steerline_evaluators.scorers.layers import speed_up
from steerline_evaluators.scorers.network import scorer_device
from steerline_workers.engine.model.loading import refusing

Vectors = NDArray[np.float32]

_FORMATS = ("JPEG", "PNG", "WEBP")
_MOST_PIXELS = 40_000_000
_SIDE = 224
# ImageNet's, with which DINOv2 was trained.
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_SEARCH_WIDTH = 64


def pixels_of(content: bytes) -> Vectors:
    """The whole product, on a white square. A crop would cut the ends off a long one."""
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > _MOST_PIXELS:
            raise invalid(
                f"image: may have {_MOST_PIXELS} pixels, got {image.width}×{image.height}"
            )
        image.draft("RGB", (_SIDE, _SIDE))
        image = ImageOps.exif_transpose(image).convert("RGBA")
        image.thumbnail((4 * _SIDE, 4 * _SIDE))
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        square = ImageOps.pad(image.convert("RGB"), (_SIDE, _SIDE), color="white")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise invalid("image: must be a whole JPEG, PNG or WebP file") from None
    scaled: Vectors = ((np.asarray(square) / 255 - _MEAN) / _DEVIATION).astype(np.float32)
    return scaled.transpose(2, 0, 1)


class ImageEncoder:
    def __init__(self, name: str, config: ScoringConfig) -> None:
        self._device = scorer_device(config.scorer_device)
        with refusing(name, "embed images with"):
            model: Any = AutoModel.from_pretrained(
                name,
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                use_kernels=False,
            )
        self._model = model.eval().requires_grad_(False).to(self._device)
        speed_up(self._model)

    @torch.inference_mode()
    def embed(self, pixels: Sequence[Vectors]) -> Vectors:
        """Of unit length."""
        batch = torch.from_numpy(np.stack(pixels)).to(self._device)
        states = self._model(pixel_values=batch).last_hidden_state[:, 0]
        return normalize(states, dim=1).cpu().numpy()


def new_vector_index(size: int) -> Any:
    return faiss.index_factory(size, "IDMap,HNSW32,SQfp16", faiss.METRIC_INNER_PRODUCT)


class VectorIndex:
    def __init__(self, file: Path) -> None:
        self._index: Any = faiss.read_index(str(file), faiss.IO_FLAG_MMAP_IFC)
        named = file.with_name(IMAGE_CATEGORIES)
        self._categories: dict[str, str] = json.loads(named.read_bytes()) if named.exists() else {}

    def nearest(self, vector: Vectors, category: str, count: int) -> list[tuple[int, float]]:
        """Items' numbers, and their cosines. None is of another category, however alike."""
        wide = faiss.SearchParametersHNSW()
        wide.efSearch = _SEARCH_WIDTH
        cosines, numbers = self._index.search(vector[None], _SEARCH_WIDTH, params=wide)
        return [
            (int(number), float(cosine))
            for number, cosine in zip(numbers[0], cosines[0], strict=True)
            if number >= 0 and category in ("", self._categories.get(str(number), category))
        ][:count]
