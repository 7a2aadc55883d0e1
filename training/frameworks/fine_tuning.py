"""Fine-tunes a pretrained network with PyTorch, on one device or with DDP. It starts from a fitted head."""

from __future__ import annotations

import hashlib
import json
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.pipeline import make_pipeline
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from ...portable import portable
from ...portable.cells.images import squeezed
from ..catalog.pretrained import files_in
from ..fit.augmentation import augmented
from ..fit.checkpoints import Arrays
from ..fit.learner import Matrix, Method
from ..fit.linear_probe import Probe, blended, sharpness
from ..fit.loop import fit_iteratively
from ..fit.training import Fitted, Training
from .networks import epoch_order
from .pytorch import half_precision, summed_loss
from .torch_distributed import TorchProcessGroup

_IMAGE_RATE, _TEXT_RATE = 3e-5, 1e-4
# The head learns this many times as fast as the last layer, and the first layer this share as fast.
_HEAD, _FIRST_LAYER = 10, 0.2
_WARM_UP, _SMOOTHING = 0.1, 0.1
# A head that leans on the features' faint directions would break as soon as they move.
_SHRINKAGE = 3
_MOST_WORKERS, _BATCHES_SORTED = 8, 20
# The positions of some rows, and the epoch, which is None for rows that are only scored.
Batch = tuple[Matrix, int | None]


def fine_tune(training: Training, backbone: Any, epochs: int) -> Fitted:
    rate = training.settings["learning_rate"] or (_IMAGE_RATE if backbone.takes_images else _TEXT_RATE)
    settings = training.settings | {"epochs": epochs, "learning_rate": rate, "weights": backbone.identity}
    shared = _Shared(backbone)
    method = Method(
        partial(_Tuning, shared),
        "epoch",
        epochs,
        training.settings["patience"],
        schedule=lambda step: rate * _schedule((step + 0.5) / epochs),
    )
    return fit_iteratively(replace(training, settings=settings), method)


def _schedule(done: float) -> float:
    """The share of the highest rate: a straight rise, and then half a cosine."""
    return min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)


@dataclass
class _Shared:
    """By the fits of one training. A refit has no validation rows, so it takes the first fit's sharpness."""

    backbone: Any
    sharpness: float = 1
    scratch: Any = field(default_factory=tempfile.TemporaryDirectory)


class _Batches:
    """A loader's sampler, which gives the batches that are `wanted`."""

    def __init__(self, settings: dict[str, Any], texts: list[str] | None) -> None:
        self._settings, self._texts = settings, texts
        self.wanted: list[Batch] = []

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.wanted)

    def of_an_epoch(self, count: int, epoch: int, ranks: int) -> list[Matrix]:
        """Of the first rows. They have equal sizes, and none is too small for every rank to have a row."""
        seed, size = self._settings["random_state"], self._settings["batch_size"]
        order = epoch_order(count, seed, epoch)
        if self._texts:
            # Texts of like lengths need little padding.
            lengths = [len(self._texts[row]) for row in order]
            order = order[np.lexsort([lengths, np.arange(count) // (_BATCHES_SORTED * size)])]
        batches = np.array_split(order, max(1, min(math.ceil(count / size), count // ranks)))
        return [batches[place] for place in epoch_order(len(batches), seed, epoch)]


@dataclass(frozen=True)
class _Texts:
    cells: list[str]
    backbone: Any

    def __getitem__(self, batch: Batch) -> tuple[Any, dict[str, Any]]:
        return torch.as_tensor(batch[0]), self.backbone.inputs([self.cells[row] for row in batch[0]])


@dataclass(frozen=True)
class _Pictures:
    """Worker processes open them, so few are in memory. It holds only what can be sent to a new process."""

    cells: list[str]
    side: int
    seed: int
    crops: bool
    flips: bool

    def __getitem__(self, batch: Batch) -> tuple[Any, dict[str, Any]]:
        (rows, epoch), varied = batch, partial(augmented, side=self.side, crops=self.crops, flips=self.flips)
        pixels = [
            squeezed(self.cells[row], self.side)
            if epoch is None
            else varied(self.cells[row], [self.seed, epoch, row])
            for row in rows
        ]
        return torch.as_tensor(rows), {"pixels": torch.from_numpy(np.stack(pixels))}


class _Network(nn.Module):  # type: ignore[misc]
    def __init__(self, backbone: Any, scaler: Any, head: Any) -> None:
        super().__init__()
        self._backbone, self.body = backbone, backbone.new_network()
        # Contiguous, since the fused optimiser pairs them with a checkpoint's moments by their memory.
        self.weights, self.bias = (
            nn.Parameter(torch.tensor(each).float().contiguous()) for each in (head.weights, head.bias)
        )
        self.register_buffer("mean", torch.tensor(scaler.mean_).float())
        self.register_buffer("spread", torch.tensor(scaler.scale_).float())

    def forward(self, inputs: dict[str, Any], others: Any) -> Any:
        features = (self._backbone.pooled(self.body, inputs) - self.mean) / self.spread
        with torch.autocast(others.device.type, enabled=False):
            return torch.cat([features, others], dim=1) @ self.weights + self.bias

    def train(self, mode: bool = True) -> Any:
        """Batch norm keeps its statistics, which small batches would spoil."""
        super().train(mode)
        for each in self.modules():
            if isinstance(each, nn.BatchNorm2d):
                each.eval()
        return self


class _Tuning:
    """One fit of the loop, and its learner."""

    def __init__(self, shared: _Shared, training: Training, chosen: Matrix) -> None:
        backbone, settings, team = shared.backbone, training.settings, training.team
        self._shared, self._settings, self._team, self._median = shared, settings, team, training.median
        self._probe = probe = Probe(training, backbone, chosen)
        self.learner, self.classes, self.last_step = self, probe.classes, probe.last_step
        self.truth, self.weights = probe.targets[~chosen], training.rows.weights_of(~chosen)
        self._device = device = torch.device("cpu" if team.gpu is None else f"cuda:{team.gpu}")
        # The rows that train come first.
        self._count, cells = (
            int(chosen.sum()),
            [*map(backbone.cells_in, map(probe.own_cells, (chosen, ~chosen)))],
        )
        self._batches = _Batches(settings, None if backbone.takes_images else cells[0])
        others = np.concatenate([each[:, probe.width :] for each in (probe.features, probe.held)])
        self._others = torch.tensor(others, dtype=torch.float32, device=device)
        targets = probe.targets[chosen].astype(np.int64 if probe.classes else np.float32)
        weights = np.ones(self._count) if probe.weights is None else probe.weights
        self._truth = [torch.tensor(each, device=device) for each in (targets, weights.astype(np.float32))]

        (head,) = probe.heads([_SHRINKAGE], discriminant=True)
        if probe.classes:
            head = blended(
                [head], [sharpness(head.outputs(probe.features), targets, probe.weights, doubt=_SMOOTHING)]
            )
        self._scaler = probe.encoder.named_transformers_["pretrained"][1]
        self.network = self._forward = _Network(backbone, self._scaler, head).to(device)
        if isinstance(team, TorchProcessGroup):
            self._forward = DistributedDataParallel(
                self.network, process_group=team.group, find_unused_parameters=True
            )
        self._optimiser = torch.optim.AdamW(self._groups(), fused=True)
        half = half_precision(team, settings) or _half_on_a_cpu(
            team.gpu is None and settings["mixed_precision"]
        )
        self._precision = torch.autocast(device.type, half, enabled=half is not None)
        self._gradients = torch.amp.GradScaler(device.type, enabled=half == torch.float16)
        self._loader = self._loader_of([*cells[0], *cells[1]])
        self._kept: Arrays = {}

    def _loader_of(self, cells: list[str]) -> Any:
        backbone, settings, on_gpu = self._shared.backbone, self._settings, self._team.gpu is not None
        if not backbone.takes_images:
            return DataLoader(_Texts(cells, backbone), None, sampler=self._batches, pin_memory=on_gpu)
        data = _Pictures(
            cells, backbone.side, settings["random_state"], bool(self.classes), settings["horizontal_flip"]
        )
        # On a CPU the network itself needs the cores.
        workers = min(_MOST_WORKERS, os.cpu_count() or 1) if on_gpu else 1
        return DataLoader(
            data, None, sampler=self._batches, num_workers=workers, persistent_workers=True, pin_memory=on_gpu
        )

    def _groups(self) -> list[dict[str, Any]]:
        """By depth, in a few steps, since each group is one call of the optimiser. Scales do not decay."""
        body, groups = list(self.network.body.parameters()), dict[tuple[float, float], list[Any]]()
        for place, each in enumerate(body):
            pace = _FIRST_LAYER ** (1 - (6 * place // len(body)) / 5)
            groups.setdefault((pace, self._settings["weight_decay"] if each.ndim > 1 else 0), []).append(each)
        groups[_HEAD, 0] = [self.network.weights, self.network.bias]
        return [{"params": own, "pace": pace, "weight_decay": decay} for (pace, decay), own in groups.items()]

    def train(self, step: int, rate: float) -> float:
        """The rate follows the schedule batch by batch, so it is worked out here."""
        team, settings = self._team, self._settings
        torch.manual_seed(
            int(np.random.SeedSequence([settings["random_state"], step, team.rank]).generate_state(1)[0])
        )
        batches = self._batches.of_an_epoch(self._count, step, team.size)
        self._batches.wanted = [(each[team.rank :: team.size], step) for each in batches]
        self.network.train()
        total = torch.zeros((), device=self._device)
        for number, (rows, inputs) in enumerate(self._loader):
            share = _schedule((step + (number + 0.5) / len(batches)) / settings["epochs"])
            for group in self._optimiser.param_groups:
                group["lr"] = settings["learning_rate"] * share * group["pace"]
            rows = rows.to(self._device, non_blocking=True)
            with self._precision:
                outputs = self._forward(inputs, self._others[rows])
            loss = summed_loss(
                outputs, *(each[rows] for each in self._truth), median=self._median, smoothing=_SMOOTHING
            )
            self._optimiser.zero_grad()
            self._gradients.scale(loss * (team.size / len(batches[number]))).backward()
            self._gradients.unscale_(self._optimiser)
            nn.utils.clip_grad_norm_(self.network.parameters(), 1, foreach=True)
            self._gradients.step(self._optimiser)
            self._gradients.update()
            total += loss.detach()
        return float(sum(team.gather(total.item())) / self._count)

    def outputs(self) -> Matrix:
        """Calibrated, so that early stopping does not punish a better model for being too sure."""
        team, size = self._team, self._settings["batch_size"]
        own = np.array_split(self._count + np.arange(len(self.truth)), team.size)[team.rank]
        self._batches.wanted = [(own[start : start + size], None) for start in range(0, len(own), size)]
        self.network.eval()
        with torch.no_grad(), self._precision:
            found = [self.network(inputs, self._others[rows]).cpu().numpy() for rows, inputs in self._loader]
        outputs = np.concatenate([each for pieces in team.gather(found) for each in pieces]).astype(
            np.float64
        )
        is_sound = self.classes and np.isfinite(outputs).all()
        self._sharpness = sharpness(outputs, self.truth, self.weights) if is_sound else 1
        return np.asarray(outputs * self._sharpness)

    def keep(self) -> None:
        self._kept = _arrays(self.network.state_dict())
        self._shared.sharpness = getattr(self, "_sharpness", self._shared.sharpness)

    def model(self) -> Any:
        """Its backbone is saved, and so computes as it will in service."""
        kept, pretrained = self._kept, self._shared.backbone
        self.network.load_state_dict({name: torch.tensor(each) for name, each in kept.items()})
        folder = Path(tempfile.mkdtemp(dir=self._shared.scratch.name))
        for file in files_in(pretrained.folder):
            if "safetensors" not in file.name:
                shutil.copyfile(file, folder / file.name)
        self.network.body.save_pretrained(folder)
        identity = hashlib.sha256()
        for each in kept.values():
            identity.update(each.tobytes())
        module = portable("backbone")
        backbone = module.Backbone(
            folder, identity.hexdigest()[:16], takes_images=pretrained.takes_images, size=pretrained.size
        )
        if not self._team.leads:
            # transformers saves only on the first rank.
            backbone.network = self.network.body.eval()
        # The folder lasts as long as this does.
        backbone.scratch = self._shared.scratch
        encoder, steps = (
            self._probe.encoder,
            ("pretrained", make_pipeline(backbone, self._scaler), self._probe.places),
        )
        encoder.transformers[0] = encoder.transformers_[0] = steps
        head = module.Linear(*(kept[name].astype(np.float64) for name in ("weights", "bias")))
        return self._probe.model(blended([head], [self._shared.sharpness]))

    def state(self) -> Arrays:
        notes = {"scaler": self._gradients.state_dict(), "sharpness": self._shared.sharpness}
        state = {"notes": np.array(json.dumps(notes))}
        parts = {"now": _arrays(self.network.state_dict()), "kept": self._kept}
        parts |= {str(place): _arrays(each) for place, each in self._optimiser.state_dict()["state"].items()}
        return state | {
            f"{part}/{name}": each for part, arrays in parts.items() for name, each in arrays.items()
        }

    def restore(self, state: Arrays) -> None:
        parts: dict[str, Arrays] = {"kept": {}}
        for key in state.keys() - {"notes"}:
            parts.setdefault(key.partition("/")[0], {})[key.partition("/")[2]] = state[key]
        self._kept = dict(sorted(parts.pop("kept").items()))
        tensors = {
            part: {name: torch.tensor(each) for name, each in own.items()} for part, own in parts.items()
        }
        self.network.load_state_dict(tensors.pop("now"))
        moments = {int(place): each for place, each in tensors.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
        notes = json.loads(state["notes"].item())
        self._shared.sharpness = notes["sharpness"]
        if notes["scaler"]:
            self._gradients.load_state_dict(notes["scaler"])


def _half_on_a_cpu(wanted: bool) -> Any:
    """Only where the processor has instructions for it. An older PyTorch does not say."""
    able: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return torch.bfloat16 if wanted and (able.get("avx512_bf16") or able.get("amx_bf16")) else None


def _arrays(tensors: dict[str, Any]) -> Arrays:
    return {name: each.detach().cpu().numpy().copy() for name, each in sorted(tensors.items())}
