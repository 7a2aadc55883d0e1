"""Pretrained models on the public pictures and text: scores, the cost of a retrain, throughput and memory.

Name the parts to run, or none for all. It downloads two small models, and takes hours on a CPU.
"""

import json
import os
import shutil
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

from benchmarks.public_data import path_of
from benchmarks.speed.arena import Arena
from benchmarks.speed.costs import Cost
from benchmarks.speed.parts import run_parts
from benchmarks.speed.ratios import Ratio, cpu
from retrainer.core.report.writing import latest_result
from retrainer.programs.training import train_pretrained
from retrainer.programs.training.catalog.pretrained import DEFAULT_IMAGE_MODEL
from retrainer.programs.training.frameworks import fine_tuning

_BATCH, _SIDE, _EPOCHS = 32, 112, 4


def run(place: Arena, folder: Path, data: dict[str, Any], **sections: Any) -> tuple[Cost, float]:
    """Its cost, and the challenger's score."""
    (folder / "retrainer.yaml").write_text(json.dumps({"name": "bench", "data": data, **sections}))
    cost, result = place.retrainer(folder, "run"), latest_result(folder / ".retrainer", "bench")
    assert result is not None
    assert result.challenger is not None
    return cost, result.challenger


def clothes(folder: Path, count: int | None = None) -> dict[str, str]:
    """The `train` and `test` folders, or so many of their pictures."""
    shutil.unpack_archive(path_of("images/clothing.zip"), folder / "photos")
    shutil.rmtree(folder / "photos/validation")
    for file in (
        sorted((folder / "photos").rglob("*.jpg"), key=lambda each: each.name)[count:] if count else ()
    ):
        file.unlink()
    return {"path": "photos", "target": "label"}


def clothing(place: Arena) -> Iterator[Ratio]:
    data = clothes(folder := place.new_folder())
    later = {each: each.read_bytes() for each in sorted((folder / "photos/train").rglob("*.jpg"))[::11]}
    for file in later:
        file.unlink()
    first, _ = run(place, folder, data)
    for file, content in later.items():
        file.write_bytes(content)
    again, loss = run(place, folder, data)
    yield Ratio("Clothing, log loss over the reference's", loss / 0.149, most=1, aside=f"; {loss:.3f}")
    yield cpu("A retrain after 10% more pictures, over the first run", again, first, most=0.2)


def grocery(place: Arena) -> Iterator[Ratio]:
    _, loss = run(
        place, place.new_folder(), {"path": str(path_of("images/grocery.zip")), "target": "product"}
    )
    yield Ratio("Grocery, log loss over the reference's", loss / 1.047, most=1, aside=f"; {loss:.3f}")


def fine_tuned(place: Arena) -> Iterator[Ratio]:
    data = {"path": str(path_of("images/grocery.zip")), "target": "product"}
    train = {"inputs": {"epochs": 6, "image_size": 168}}
    score = run(place, place.new_folder(), data, train=train, promote={"metric": "accuracy"})[1]
    yield Ratio("Grocery, fine-tuned, accuracy", score, least=0.8, aside=f"; {score:.3f}")


def text(place: Arena) -> Iterator[Ratio]:
    _, score = run(
        place,
        place.new_folder(),
        {"path": str(path_of("text/banking77_train.csv")), "target": "category"},
        split={"path": str(path_of("text/banking77_test.csv"))},
        train={"inputs": {"model_name": "sentence-transformers/all-MiniLM-L6-v2"}},
        promote={"metric": "accuracy"},
    )
    yield Ratio("Banking77, accuracy", score, least=0.904, aside=f"; {score:.3f}")


def memory(place: Arena) -> Iterator[Ratio]:
    """Small inputs keep it quick. The pictures on disk are as large as ever."""
    for epochs in (0, 1):
        train, costs = {"inputs": {"epochs": epochs, "image_size": 56}}, []
        for count in (340, 3400):
            costs.append(run(place, folder := place.new_folder(), clothes(folder, count), train=train)[0])
        few, many = (each.megabytes or 0 for each in costs)
        name = f"Memory for ten times the pictures, {'fine-tuned' if epochs else 'frozen'}"
        yield Ratio(name, many / few, most=1.25, aside=f"; {few:.0f} and {many:.0f} MB")


def throughput(place: Arena) -> Iterator[Ratio]:
    """Our epochs include their validation and checkpoints, and the plain loop has neither."""
    folder = place.new_folder()
    run(place, folder, clothes(folder, 400), train={"inputs": {"image_size": _SIDE}})
    (parts,), store = (folder / ".retrainer/datasets").iterdir(), folder / ".retrainer/images/bench"
    starts, counts, train = [], [], fine_tuning._Tuning.train

    def timed(self: Any, step: int, rate: float) -> float:
        starts.append(time.perf_counter())
        counts.append(self._count)
        return train(self, step, rate)

    words = [f"--data={parts / 'train.csv'}", f"--schema={parts / 'schema.json'}", f"--images={store}"]
    words += [f"--output={folder / 'model'}", f"--checkpoints={folder / 'kept'}", "--target=label"]
    words += [f"--epochs={_EPOCHS}", f"--image-size={_SIDE}"]
    files, plain = sorted(store.glob("*.jpg")), 0.0
    for name, mixed in (("", True), (", both in 32 bits", False)):
        starts.clear()
        with (
            patch.object(fine_tuning._Tuning, "train", timed),
            patch.object(sys, "argv", ["train", *words, f"--mixed-precision={mixed}"]),
            redirect_stdout(StringIO()),
        ):
            train_pretrained.main()
        shutil.rmtree(folder / "model")
        ours = statistics.median(np.diff(starts))
        plain = plain or plain_epoch(files[: counts[0]])
        yield Ratio(f"Pictures a second, over a plain loop's{name}", plain / ours, least=1 if mixed else 0)


def plain_epoch(files: list[Path]) -> float:
    """The seconds of an epoch, as PyTorch's tutorial would write it."""
    from transformers import AutoModelForImageClassification

    def load(batch: list[Path]) -> Any:
        pixels = np.stack(
            [np.asarray(Image.open(each).convert("RGB").resize((_SIDE, _SIDE))) for each in batch]
        )
        return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255, torch.arange(len(batch)) % 10

    name, _, revision = DEFAULT_IMAGE_MODEL.partition("@")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = AutoModelForImageClassification.from_pretrained(name, revision=revision, num_labels=10).to(device)
    optimiser, seconds = torch.optim.AdamW(model.train().parameters(), 3e-5), []
    loader = torch.utils.data.DataLoader(files, _BATCH, True, num_workers=os.cpu_count(), collate_fn=load)
    for _ in range(_EPOCHS - 1):
        began = time.perf_counter()
        for pixels, labels in loader:
            optimiser.zero_grad()
            (loss := model(pixels.to(device), labels=labels.to(device)).loss).backward()
            optimiser.step()
        loss.item()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


if __name__ == "__main__":
    run_parts(clothing, grocery, throughput, memory, text, fine_tuned)
