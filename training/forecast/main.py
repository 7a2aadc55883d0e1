"""What both forecasting trainers do: read, fit, log and save."""

from __future__ import annotations

from ...common.clean_csv import read_as_text
from ...common.errors import InputError
from ...common.job import read_json
from ...portable import portable
from ...portable.forecast.columns import FORECASTING, prepared
from ..catalog.hyperparameters import AUTO, settings_from
from ..catalog.pretrained import DEFAULT_FORECAST_MODEL, files_in
from ..catalog.trainers import TRAINERS
from ..fit.cli_args import check_names, parse_arguments
from ..fit.mlflow_logger import run_log
from ..fit.resource_usage import measuring
from ..fit.saving import check_empty, pinned, pretrained_folder, save_model
from .model import CHRONOS, fit_forecaster


def train(name: str, description: str | None) -> None:
    options, inputs = parse_arguments(description)
    check_names(trainer := TRAINERS[name], inputs)
    settings = settings_from(trainer.inputs, inputs)
    check_empty(options.output)
    if options.schema is None or FORECASTING not in (stored := read_json(options.schema)):
        raise InputError("A forecast is trained on prepared data.", "Use `retrainer run`.")
    columns = portable("forecast.columns").SeriesColumns.of(stored)
    needs, carried, chronos = ["statsforecast"], {}, None
    if name == CHRONOS and settings["model"] in (AUTO, CHRONOS):
        folder = pretrained_folder(settings["model_name"] or DEFAULT_FORECAST_MODEL, options.revisions)
        texts = [place for place, each in enumerate(columns.known) if stored["types"][each] == "text"]
        chronos = portable("forecast.pretrained").Chronos(folder, folder.name[:16], texts)
        needs += ["chronos-forecasting", "torch", "transformers"]
        carried = {chronos.package: {file.name: file for file in files_in(folder)}}
    with run_log(leads=True) as log:
        log.parameters(settings | {"trainer": name})
        with measuring(None) as usage:
            cells = prepared(read_as_text(options.data))
            model, scores = fit_forecaster(
                columns, cells, settings["model"], settings["random_state"], chronos
            )
        for kind, blend in zip(("Weights", "For series that are mostly zero"), model.blends, strict=True):
            print(
                f"{kind}: " + ", ".join(f"{member} {weight:.2f}" for member, weight in blend.weights.items())
            )
        log.conclude(scores | usage)
        metadata = {
            "task": "forecasting",
            "target": columns.target,
            "columns": model.feature_names_in_,
            "trainer": name,
        }
        save_model(model, options.output, metadata, pinned(needs), carried)
    print("Saved the model.")
