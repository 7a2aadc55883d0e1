"""Trains from a pretrained model: a last layer on its frozen features, or the whole by fine-tuning."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from ...common.errors import InputError
from ...portable import portable
from ...scoring.predictions import predictions_of
from ..catalog.pretrained import DEFAULT_IMAGE_MODEL, files_in
from ..fit.learner import AsGiven, Matrix, mean_loss
from ..fit.linear_probe import SHRINKAGES, Probe, blended, sharpness
from ..fit.process_group import ProcessGroup
from ..fit.saving import pinned, pretrained_folder
from ..fit.training import Fitted, Training, mean_over_folds

_TEXT_EPOCHS, _IMAGE_EPOCHS = 5, 10
# With fewer rows, one fifth of them is too few to set the head's confidence by.
_FEW_ROWS = 2000


def join_process_group(device: str) -> AbstractContextManager[ProcessGroup]:
    """A retrain whose features are all known needs no PyTorch, which takes seconds to import."""
    if device == "cpu" and int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return nullcontext(ProcessGroup())
    from .torch_distributed import join_process_group as join

    return join(device)


def fit(training: Training) -> Fitted:
    fitted = _fitted(training, _backbone(training))
    return _carrying(fitted) if fitted.model is not None and training.team.leads else fitted


def _fitted(training: Training, backbone: Any) -> Fitted:
    settings = training.settings
    usual = _TEXT_EPOCHS if not backbone.takes_images else 0 if training.team.gpu is None else _IMAGE_EPOCHS
    if not (epochs := usual if settings["epochs"] is None else settings["epochs"]):
        return _frozen(training, backbone)
    from .fine_tuning import fine_tune

    tuned = fine_tune(training, backbone, epochs)
    if settings["epochs"] is None and tuned.model is not None:
        frozen, loss = (
            _frozen(training, backbone, training.folds),
            "rmse" if "rmse" in tuned.scores else "log_loss",
        )
        if frozen.scores.get(loss, np.inf) < tuned.scores.get(loss, np.inf):
            print("The frozen network does better on the validation rows, so that is kept.")
            return frozen
    return tuned


def _backbone(training: Training) -> Any:
    settings, kinds = training.settings, set(training.rows.columns.values())
    name = str(settings["model_name"] or DEFAULT_IMAGE_MODEL)
    if not kinds & {"image", "free_text"}:
        raise InputError(f"{name} has no pictures or free text to learn from.", "Declare them in data.types.")
    folder = pretrained_folder(name, training.options.revisions)
    size = settings["image_size" if "image" in kinds else "max_length"]
    return portable("backbone").Backbone(folder, folder.name[:16], takes_images="image" in kinds, size=size)


def _frozen(training: Training, backbone: Any, folds: list[Matrix] | None = None) -> Fitted:
    rows, settings = training.rows, training.settings
    folds = folds or rows.folds(settings["folds"] or (5 if len(rows.labels) < _FEW_ROWS else 1))
    training = replace(training, folds=folds)
    print(f"Fitting a head on frozen features, on {training.team.place}: {training.plan}.")
    kinds = (False, True) if rows.task == "classification" else (False,)
    outputs: list[list[Matrix]] = []
    priors, truths = [], []
    for fold in folds:
        probe = Probe(training, backbone, ~fold)
        heads = [head for kind in kinds for head in probe.heads(SHRINKAGES, discriminant=kind)]
        outputs.append([head.outputs(probe.held) for head in heads])
        priors.append(np.tile(probe.log_priors(), (fold.sum(), 1)))
        truths.append(probe.targets[fold])
    truth, offsets, weights = (
        np.concatenate(truths),
        np.concatenate(priors),
        training.validating(rows.weights),
    )
    tried = []
    for place, found in enumerate(map(np.concatenate, zip(*outputs, strict=True))):
        # Ridge regression has learned how common each class is. A discriminant is told.
        added = offsets if place >= len(SHRINKAGES) else 0
        factor = sharpness(found, truth, weights, added) if probe.classes else 1
        loss = mean_loss(found * factor + added, truth, probe.classes, weights)
        tried.append((loss, place, factor / len(kinds)))
    count = len(SHRINKAGES)
    _, places, factors = zip(
        *(min(tried[start : start + count]) for start in range(0, len(tried), count)), strict=True
    )
    scores = []
    for fold, own, prior in zip(folds, outputs, priors, strict=True):
        logits = prior / len(kinds) + sum(
            own[place] * factor for place, factor in zip(places, factors, strict=True)
        )
        scores.append(training.scores_of(predictions_of(probe.last_step(AsGiven()), logits), fold))
    if settings["refit"] is not False:
        probe = Probe(training, backbone, np.ones(len(rows.labels), bool))
    kept = [probe.heads([SHRINKAGES[place % count]], discriminant=place >= count)[0] for place in places]
    return Fitted(
        probe.model(blended(kept, factors, probe.log_priors() / len(kinds))), mean_over_folds(scores)
    )


def _carrying(fitted: Fitted) -> Fitted:
    """With the network's files, so that the model loads with no download."""
    backbone = fitted.model["encode"].named_transformers_["pretrained"][0]
    names = ("torch", "transformers", *(("pillow", "pi-heif") if backbone.takes_images else ()))
    return replace(
        fitted,
        needs=pinned(names),
        carried={backbone.package: {file.name: file for file in files_in(backbone.folder)}},
    )
