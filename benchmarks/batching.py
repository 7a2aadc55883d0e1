"""Rows per second of the PyTorch trainer, and of a plain DataLoader loop with its network and batch size."""

import argparse
import io
import statistics
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from retrainer.programs.training import train_pytorch
from retrainer.programs.training.fit.learner import Examples
from retrainer.programs.training.frameworks import networks, pytorch

MIN_RATIO = 2
EPOCHS = 4


def write_rows(path: Path, rows: int) -> None:
    """The shape of a churn table: 4 numbers and 15 categories."""
    random = np.random.default_rng(0)
    numbers = {f"n{n}": random.normal(size=rows).round(3) for n in range(4)}
    categories = {f"c{n}": random.choice(list("abcde"), rows) for n in range(15)}
    chance = numbers["n0"] + (categories["c0"] == "a") + random.normal(size=rows)
    pd.DataFrame({**numbers, **categories, "y": chance > 0}).to_csv(path, index=False)


def trainer(data: Path, words: list[str]) -> tuple[float, Examples, dict[str, Any]]:
    """Its seconds for an epoch, validation, metrics and checkpoints included, and what it trained on."""
    starts: list[float] = []
    given: list[Any] = []

    class Timed(pytorch.Learner):
        def __init__(self, *arguments: Any) -> None:
            given.extend(arguments)
            super().__init__(*arguments)

        def train(self, step: int, rate: float) -> float:
            starts.append(time.perf_counter())
            return super().train(step, rate)

    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--data={data}", "--target=y", f"--output={folder}/model", f"--checkpoints={folder}/kept"]
        sys.argv = ["train", *flags, f"--epochs={EPOCHS + 1}", "--patience=0", *words]
        with patch.object(pytorch, "Learner", Timed), redirect_stdout(io.StringIO()):
            train_pytorch.main()
    return _seconds_between(starts), given[0], given[1]


def plain_loop(examples: Examples, settings: dict[str, Any], device: str, *, fused: bool) -> float:
    """As PyTorch's tutorial has it, with tensors that are encoded beforehand. It only trains."""
    start = networks.untrained(examples, settings)
    rows = torch.utils.data.TensorDataset(
        *map(torch.tensor, (*start.split(examples.features), examples.targets))
    )
    loader = torch.utils.data.DataLoader(rows, networks.batch_size(examples, settings), shuffle=True)
    network = pytorch.TabularNetwork(start.weights, settings["dropout"]).to(device)
    optimiser = torch.optim.AdamW(network.parameters(), settings["learning_rate"], fused=fused or None)
    starts = [time.perf_counter()]
    for _ in range(EPOCHS):
        for batch in loader:
            codes, numbers, targets = (each.to(device) for each in batch)
            loss = torch.nn.functional.cross_entropy(network(codes, numbers), targets)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        loss.item()
        starts.append(time.perf_counter())
    return _seconds_between(starts)


def _seconds_between(starts: list[float]) -> float:
    """The first epoch warms up."""
    return (starts[-1] - starts[1]) / (len(starts) - 2)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    print(f"On {device}, {torch.get_num_threads()} thread(s). Medians of {options.repeats} interleaved runs.")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        write_rows(data := Path(folder, "rows.csv"), options.rows)
        for words in ([], ["--batch_size=256"], ["--batch_size=64"]):
            runs = []
            for _ in range(options.repeats):
                ours, examples, settings = trainer(data, words)
                plain = [
                    plain_loop(examples, settings, device, fused=fused) / ours for fused in (False, True)
                ]
                runs.append([len(examples.targets) / ours, *plain])
            rate, ratio, fused_ratio = map(statistics.median, zip(*runs, strict=True))
            ratios.append(ratio)
            print(
                f"Batches of {networks.batch_size(examples, settings)}{'' if words else ' (the default)'}: "
                f"{rate:,.0f} rows/s, {ratio:.2f} times the plain loop, "
                f"and {fused_ratio:.2f} times that with our fused optimiser."
            )
    return int(ratios[0] < MIN_RATIO)


if __name__ == "__main__":
    sys.exit(main())
