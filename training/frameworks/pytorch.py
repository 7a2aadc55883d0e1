"""Trains the network with PyTorch, on one device or with DDP."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from ..fit.checkpoints import Arrays
from ..fit.learner import Examples, Matrix
from ..fit.loop import fit_iteratively
from ..fit.process_group import ProcessGroup
from ..fit.training import Fitted, Training
from . import networks
from .torch_distributed import TorchProcessGroup, join_process_group

__all__ = ["fit", "join_process_group"]


def fit(training: Training) -> Fitted:
    return fit_iteratively(training, networks.method(Learner, training.settings))


class TabularNetwork(nn.Module):  # type: ignore[misc]
    """The layers of `portable.network.Network`, with its weights."""

    def __init__(self, weights: list[Matrix], dropout: float) -> None:
        super().__init__()
        self.weights = nn.ParameterList(torch.tensor(each) for each in weights)
        self.dropout = dropout

    def forward(self, codes: Any, numbers: Any) -> Any:
        table, *layers = self.parameters()
        # The same rows. Each has the quicker gradient on its device.
        embedded = (
            functional.embedding(codes, table) if codes.is_cuda else table.index_select(0, codes.flatten())
        )
        values = torch.cat([embedded.view(len(codes), codes.shape[1] * table.shape[1]), numbers], dim=1)
        for index in range(0, len(layers), 2):
            if index:
                values = dropout(values.relu_(), self.dropout if self.training else 0)
            values = torch.addmm(layers[index + 1], values, layers[index])
        return values


def dropout(values: Any, share: float) -> Any:
    """Dropout. On a CPU, PyTorch's own takes a third of a step, as it draws a number for each value."""
    if values.is_cuda or not share:
        return functional.dropout(values, share)
    bits = torch.empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    cut = min(round(share * 2**16), 2**16 - 1)
    kept = bits[: values.numel()].view(values.shape).float().sub_(cut - 2**15 - 1).clamp_(0, 1)
    return values * kept.mul_(2**16 / (2**16 - cut)).to(values.dtype)


def summed_loss(
    outputs: Any, targets: Any, weights: Any = None, *, median: bool = False, smoothing: float = 0
) -> Any:
    reduction = "sum" if weights is None else "none"
    if targets.is_floating_point():
        loss = (functional.l1_loss if median else functional.mse_loss)(
            outputs.float()[:, 0], targets, reduction=reduction
        )
    else:
        loss = functional.cross_entropy(
            outputs.float(), targets, reduction=reduction, label_smoothing=smoothing
        )
    return loss if weights is None else (loss * weights).sum()


def half_precision(team: ProcessGroup, settings: dict[str, Any]) -> Any:
    """The type for mixed precision, if any. Before the A100, GPUs only emulate bfloat16."""
    if team.gpu is None or not settings["mixed_precision"]:
        return None
    return torch.bfloat16 if torch.cuda.get_device_capability(team.gpu)[0] >= 8 else torch.float16


class Learner:
    """Holds all rows on the device and cuts batches from them there, so no loader is involved."""

    def __init__(self, examples: Examples, settings: dict[str, Any], team: ProcessGroup) -> None:
        self._team, self._seed, self._median = team, settings["random_state"], examples.median
        self._device = device = torch.device("cpu" if team.gpu is None else f"cuda:{team.gpu}")
        self._batch = networks.batch_size(examples, settings)
        self._kept = networks.untrained(examples, settings)
        self._rows = self._on_device(*networks.training_rows(self._kept, examples))
        own = np.array_split(examples.validation, team.size)[team.rank]
        self._validation = self._on_device(*self._kept.split(own))
        self.network = self._forward = TabularNetwork(self._kept.weights, settings["dropout"]).to(device)
        if isinstance(team, TorchProcessGroup):
            self._forward = DistributedDataParallel(self.network, process_group=team.group)
        self._optimiser = torch.optim.AdamW(
            self.network.parameters(), weight_decay=settings["weight_decay"], fused=True
        )
        half = half_precision(team, settings)
        self._precision = torch.autocast(device.type, half, enabled=half is not None)
        self._scaler = torch.amp.GradScaler(device.type, enabled=half == torch.float16)

    def train(self, step: int, rate: float) -> float:
        team, rows = self._team, len(self._rows[0])
        # The random state is the seed and the epoch, so that it holds for any device and number of ranks.
        torch.manual_seed(int(np.random.SeedSequence([self._seed, step, team.rank]).generate_state(1)[0]))
        (order,) = self._on_device(networks.epoch_order(rows, self._seed, step))
        self._optimiser.param_groups[0]["lr"] = rate
        self.network.train()
        # Summed on the device, since reading each loss would make the CPU wait for the GPU.
        total = torch.zeros((), device=self._device)
        for batch in order.split(self._batch):
            own = batch if team.size == 1 else batch[team.rank :: team.size]
            codes, numbers, *truth = (each.index_select(0, own) for each in self._rows)
            with self._precision:
                loss = summed_loss(self._forward(codes, numbers), *truth, median=self._median)
            self._optimiser.zero_grad()
            # DDP averages over ranks. This makes that the mean over the whole batch, as in one process.
            self._scaler.scale(loss * (team.size / len(batch))).backward()
            self._scaler.step(self._optimiser)
            self._scaler.update()
            total += loss.detach()
        return float(sum(team.gather(total.item())) / rows)

    def outputs(self) -> Matrix:
        self.network.eval()
        with torch.no_grad():
            pieces = zip(*(each.split(networks.ROWS_AT_ONCE) for each in self._validation), strict=True)
            own = torch.cat([self.network(*piece) for piece in pieces]).cpu().numpy()
        return np.concatenate(self._team.gather(own))

    def keep(self) -> None:
        self._kept.weights = [_array(each) for each in self.network.parameters()]

    def kept(self) -> Any:
        return self._kept

    def state(self) -> Arrays:
        state = {"scaler": np.array(json.dumps(self._scaler.state_dict()))}
        for index, weights in enumerate(self.network.parameters()):
            state |= {f"weights.{index}": _array(weights), f"kept.{index}": self._kept.weights[index]}
            state |= {
                f"{name}.{index}": _array(each) for name, each in self._optimiser.state[weights].items()
            }
        return state

    def restore(self, state: Arrays) -> None:
        indexes = range(len(self._kept.weights))
        self._kept.weights = [state[f"kept.{index}"] for index in indexes]
        self.network.load_state_dict({f"weights.{i}": torch.tensor(state[f"weights.{i}"]) for i in indexes})
        names = ("step", "exp_avg", "exp_avg_sq")
        moments = {
            index: {name: torch.tensor(state[f"{name}.{index}"]) for name in names}
            for index in indexes
            if f"step.{index}" in state
        }
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
        if scaler := json.loads(state["scaler"].item()):
            self._scaler.load_state_dict(scaler)

    def _on_device(self, *arrays: Matrix) -> list[Any]:
        return [torch.from_numpy(np.ascontiguousarray(each)).to(self._device) for each in arrays]


def _array(tensor: Any) -> Any:
    return tensor.detach().cpu().numpy().copy()
