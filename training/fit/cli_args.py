"""The command line that bundled trainers share."""

from __future__ import annotations

import argparse
import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ...common.errors import InputError, suggest
from ...common.job import add_images_option
from ...metrics.objective import Objective, unpack_objective
from ..catalog.candidates import typed as typed
from ..catalog.candidates import unpack_inputs
from ..catalog.trainers import ITERATIVE_INPUTS, Trainer


def parse_arguments(
    description: str | None, given: Sequence[str] | None = None
) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The trainer's own options, and every other `--name value` as an input of the model."""
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True, help="a table, a folder or a glob")
    parser.add_argument("--schema", type=Path, help="the schema.json of data that retrainer has prepared")
    parser.add_argument("--reading", type=json.loads, default={}, help="the spec's data keys, as JSON")
    parser.add_argument("--target", required=True, help="the column to predict")
    parser.add_argument("--task", choices=["classification", "regression"], help="inferred when omitted")
    parser.add_argument("--key", help="a column whose rows stay together in validation; not a feature")
    parser.add_argument("--time", help="a column of dates or numbers; the newest rows validate")
    parser.add_argument("--na-values", type=json.loads, default=[], help="a JSON list of blank markers")
    parser.add_argument("--output", type=Path, default=Path("outputs/model"), help="the model's folder")
    parser.add_argument(
        "--device", choices=["auto", "cpu", "gpu"], default="auto", help="gpu fails without one"
    )
    parser.add_argument(
        "--checkpoints", type=Path, help="a folder to keep checkpoints in, and to resume from"
    )
    parser.add_argument("--weight-column", dest="weight", help="a column of row weights; not a feature")
    parser.add_argument(
        "--owner-objective",
        dest="objective",
        type=unpack_objective,
        default=Objective(),
        help="the positive class, costs and threshold, as retrainer packs them",
    )
    parser.add_argument("--feature-function", help="the spec's data.features, as retrainer has copied it")
    parser.add_argument("--default-model", help="the model if no input names one")
    parser.add_argument("--keep-answers", help="true to write the out-of-fold predictions to ./outputs")
    parser.add_argument(
        "--answers", type=Path, action="append", help="a trial's, best first, to fit an ensemble"
    )
    parser.add_argument("--ensemble-weights", help="one for each --answers, if they are not to be chosen")
    parser.add_argument("--anchors", default="", help="the places among --answers that keep a share")
    parser.add_argument("--metric", help="what to report while training, beside the loss")
    parser.add_argument(
        "--candidate", default="", help="inputs as name=value,name=value; they override others"
    )
    parser.add_argument("--candidates", type=Path, help="a JSON file in which to look --candidate up")
    parser.add_argument("--revisions", type=unpack_inputs, default={}, help="those of the pretrained models")
    add_images_option(parser)
    options, rest = parser.parse_known_args(given)
    named = json.loads(options.candidates.read_bytes()) if options.candidates else {}
    options.candidate = unpack_inputs(named.get(options.candidate, options.candidate))
    inputs = {}
    words = iter(rest)
    for word in words:
        name, equals, attached = word.partition("=")
        value = attached if equals else next(words, None)
        if not name.startswith("--") or value is None:
            raise InputError(f"Cannot understand the argument {word!r}.", "Write inputs as --name value.")
        inputs[name[2:].replace("-", "_")] = typed(value)
    return options, inputs | options.candidate


def check_names(trainer: Trainer, names: Collection[str]) -> None:
    """Refuses an input that no trainer takes. Another trainer's may stay, so that a spec can switch."""
    if doubtful := [name for name in names if name not in ITERATIVE_INPUTS]:
        from .sklearn_estimators import input_names

        known = input_names()
        for name in doubtful:
            if name not in known:
                remedy = suggest(name, trainer.inputs or sorted(known - {"model"}), "inputs")
                raise InputError(f"The {trainer.title} trainer does not take the input {name!r}.", remedy)
