"""A pretrained network that turns pictures or texts into features. PyTorch is loaded only if needed."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import StandardScaler

from .cells.images import STORE_VARIABLE, ImageError, content_hash, hash_of, squeezed, stored_file
from .cells.reading import CellError
from .vector_cache import VectorCache
from .weights import CarriesWeights

# In a folder of stored pictures. Raise the number when the same weights and picture give other features.
FEATURES_FOLDER = ".features/1"
# The class tokens of this many of a transformer's last layers are features.
_LAYERS = 4
_BATCH, _KEPT_AT_ONCE = 16, 512
_USUAL = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225], "size": 224}


class Backbone(CarriesWeights, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`size` is a picture's side, or the most tokens of a text."""

    saved = ("identity", "takes_images", "size")

    def __init__(self, folder: Path, identity: str, *, takes_images: bool, size: int | None) -> None:
        self.folder, self.identity, self.takes_images, self.size = folder, identity, takes_images, size
        self._last: dict[str, Any] = {}

    def __sklearn_clone__(self) -> Backbone:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_last": {}})

    def fit(self, X: Any, y: Any = None) -> Backbone:
        return self

    def cells_in(self, X: Any) -> list[Any]:
        """One for each row. Several columns of text are read as one."""
        table = np.asarray(X, dtype=object)
        return list(table[:, 0]) if self.takes_images else ["\n".join(row) for row in table]

    def transform(self, X: Any) -> Any:
        """The last rows' features are remembered, since labels and probabilities are asked for in turn."""
        cells = self.cells_in(X)
        try:
            keys = [hash_of(cell) if self.takes_images else content_hash(cell.encode()) for cell in cells]
            if not self._last.keys() >= set(keys):
                self._last = self._features(dict(zip(keys, cells, strict=True)))
        except ImageError as error:
            raise CellError(f"A picture {error}.") from None
        found = self._last
        return np.stack([found[key] for key in keys])

    def _features(self, cells: dict[str, Any]) -> dict[str, Any]:
        is_stored = self.takes_images and all(map(stored_file, cells.values()))
        cache = VectorCache(
            Path(os.environ[STORE_VARIABLE], FEATURES_FOLDER, f"{self.identity}-{self.size}")
            if is_stored
            else None
        )
        known = {key: self._last[key] for key in cells.keys() & self._last.keys()}
        known |= cache.get(cells.keys() - known.keys())
        # By length, so that a batch of texts needs little padding.
        missing = sorted((key for key in cells if key not in known), key=lambda key: len(cells[key]))
        for start in range(0, len(missing), _KEPT_AT_ONCE):
            if len(missing) > _KEPT_AT_ONCE and is_stored:
                print(f"Computed the features of {start:,} of {len(missing):,} new pictures.", flush=True)
            keys = missing[start : start + _KEPT_AT_ONCE]
            cache.add(found := dict(zip(keys, self._computed([cells[key] for key in keys]), strict=True)))
            known |= found
        return known

    def _computed(self, cells: Sequence[Any]) -> Any:
        import torch

        network = self.network
        batches = [cells[start : start + _BATCH] for start in range(0, len(cells), _BATCH)]
        # A GPU would else round its convolutions, and its features would not be those of a CPU.
        with (
            torch.inference_mode(),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
            ThreadPoolExecutor(4) as pool,
        ):
            inputs = pool.map(self.inputs, batches) if self.takes_images else map(self.inputs, batches)
            return np.concatenate([self.pooled(network, each).cpu().numpy() for each in inputs])

    @cached_property
    def network(self) -> Any:
        import torch

        return self.new_network().to("cuda" if torch.cuda.is_available() else "cpu")

    def new_network(self) -> Any:
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        safely = {"use_safetensors": True, "trust_remote_code": False, "local_files_only": True}
        network = transformers.AutoModel.from_pretrained(self.folder, dtype=torch.float32, **safely)
        return network.eval()

    @cached_property
    def _tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False, local_files_only=True)

    @cached_property
    def _preprocessing(self) -> dict[str, Any]:
        file = self.folder / "preprocessor_config.json"
        return _USUAL | (json.loads(file.read_bytes()) if file.exists() else {})

    @cached_property
    def side(self) -> int:
        own = self._preprocessing.get("crop_size") or self._preprocessing["size"]
        return self.size or int(min(filter(None, own.values())) if isinstance(own, dict) else own)

    def inputs(self, cells: Sequence[Any]) -> dict[str, Any]:
        """What `pooled` takes."""
        import torch

        if self.takes_images:
            return {"pixels": torch.from_numpy(np.stack([squeezed(cell, self.side) for cell in cells]))}
        # PyTorch keeps a compiled kernel for each length, so there should be few.
        longest = 8 * max(1, min(self.size or 512, self._tokenizer.model_max_length) // 8)
        return dict(
            self._tokenizer(
                list(cells),
                padding=True,
                pad_to_multiple_of=8,
                truncation=True,
                max_length=longest,
                return_tensors="pt",
            )
        )

    def pooled(self, network: Any, inputs: dict[str, Any]) -> Any:
        """A row of features for each picture or text."""
        import torch

        given = {name: each.to(network.device, non_blocking=True) for name, each in inputs.items()}
        if not self.takes_images:
            tokens, mask = network(**given).last_hidden_state.float(), given["attention_mask"][..., None]
            return (tokens * mask).sum(1) / mask.sum(1).clamp(min=1)
        mean, spread = (
            torch.tensor(self._preprocessing[name], device=network.device)
            for name in ("image_mean", "image_std")
        )
        pixels = ((given["pixels"] / 255 - mean) / spread).permute(0, 3, 1, 2)
        # A model of pictures and captions has two halves.
        seeing = getattr(network, "vision_model", network)
        can_resize = self.size and "interpolate_pos_encoding" in signature(seeing.forward).parameters
        more = {"interpolate_pos_encoding": True} if can_resize else {}
        found = seeing(pixel_values=pixels, output_hidden_states=True, **more)
        last = found.last_hidden_state.float()
        if last.ndim == 4:
            return last.mean((2, 3))
        layers = [each.float() for each in found.hidden_states[-_LAYERS:-1] if each.shape == last.shape]
        earlier = [torch.nn.functional.layer_norm(each[:, 0], last.shape[2:]) for each in layers]
        return torch.cat([*earlier, last[:, 0], last[:, 1:].mean(1)], dim=1)


class Standardised(StandardScaler):  # type: ignore[misc]
    """A network has features that hardly vary. Stretched like the others, their rounding would be signal."""

    def fit(self, X: Any, y: Any = None) -> Standardised:
        spreads = np.sqrt(super().fit(X).var_)
        self.scale_ = np.maximum(spreads, 0.1 * spreads.mean() or 1)
        return self


class Linear:
    """The head: `weights` has a column for each class, or one for a quantity."""

    def __init__(self, weights: Any, bias: Any) -> None:
        self.weights, self.bias = weights, bias

    def outputs(self, features: Any) -> Any:
        return np.asarray(features, dtype=np.float64) @ self.weights + self.bias
