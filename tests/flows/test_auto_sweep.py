"""`sweep: auto`."""

from pathlib import Path

import mlflow.sklearn
import numpy as np
import pandas as pd
import pytest
from azure.ai.ml import load_job

from retrainer.backends.azure.assets.environment_definitions import definition_for
from retrainer.backends.local.envs.azure_equivalents import packages_here
from retrainer.cli.commands.run import summarise
from retrainer.core.code.snapshot import bundled_code
from retrainer.core.jobs.fingerprint import job_name
from retrainer.core.jobs.kinds.sweep import sweep_request
from retrainer.core.jobs.kinds.train import training_request
from retrainer.core.jobs.sweeps.auto import anchors_of, compile_auto_sweep
from retrainer.core.lifecycle.plan import make_plan
from retrainer.core.records import Compute
from retrainer.programs.training.catalog.candidates import pack_inputs, unpack_inputs
from retrainer.programs.training.catalog.hyperparameters import model_of, settings_from
from retrainer.programs.training.catalog.trainers import TRAINERS, not_taken
from retrainer.programs.training.fit import sklearn_estimators
from retrainer.programs.training.fit.cli_args import check_names
from tests.project import customers
from tests.records import ENVIRONMENT, dataset
from tests.trainers import MODULES


def compiled(project, *overrides, warm=None, **changes):
    project.write_spec(sweep="auto")
    spec, data = project.spec(*overrides), dataset(project).model_copy(update=changes)
    training = training_request(
        spec, data, bundled_code(), ENVIRONMENT, Compute(name="c", max_jobs=1, has_gpu=False)
    )
    request = sweep_request(spec, data, training, warm)
    return request, [unpack_inputs(word) for word in request.sweep.search_space["candidate"].values]


@pytest.mark.parametrize("trainer", [TRAINERS[name] for name in MODULES], ids=MODULES)
@pytest.mark.parametrize(
    ("task", "classes", "rows", "folds"),
    [("regression", 0, 30, 5), ("classification", 2, 5000, 3), ("classification", 9, 10**7, 1)],
)
def test_every_candidate_is_valid_and_small_data_is_cross_validated(
    project, trainer, task, classes, rows, folds
):
    overrides = f"train.trainer={trainer.name}", "sweep.limits.max_total_trials=30"
    request, candidates = compiled(project, *overrides, task=task, classes=classes, train_rows=rows)
    assert (len(set(map(pack_inputs, candidates))), request.inputs) == (30, {"folds": folds})
    for inputs in candidates:
        assert not not_taken(trainer, inputs)
        if trainer.iterative:
            settings_from(trainer.inputs, inputs)
        else:
            sklearn_estimators.check_values(task, inputs)
            assert not sklearn_estimators.unused_inputs([inputs["model"]], task, inputs)
    check_names(trainer, {name for inputs in candidates for name in inputs})
    if not trainer.iterative:
        assert len({inputs["model"] for inputs in candidates}) == 6


def test_the_champions_inputs_go_first_and_leave_the_fingerprint_alone(project):
    plain, usual = compiled(project)
    champion = {"model": "linear", "solver": "a, b=c", "C": 1.0}
    warmed, candidates = compiled(project, warm=champion | {"folds": 3})
    assert (job_name(warmed, 1), candidates) == (job_name(plain, 1), [champion, *usual[:-1]])
    # Neither a trial nor the training job is paid for twice.
    assert compiled(project, warm=usual[3])[1] == [usual[3], *usual[:3], *usual[4:]]
    assert compiled(project, "train.inputs.C=2", warm={"C": 2})[1] == usual
    assert compiled(project, "sweep.sampling_algorithm.seed=1")[1] != usual


def test_it_is_exported_as_an_ordinary_sweep(project, cli):
    project.write_spec(sweep={"search_space": "auto", "limits": {"timeout": 600}})
    assert cli("export", project.folder / "out", "--spec", project.spec_file)[0] == 0
    job = load_job(project.folder / "out/sweep.yml")
    assert (len(job.search_space["candidate"].values), job.limits.timeout) == (100, 600)
    assert "--candidate=${{search_space.candidate}}" in job.trial.command


def test_a_pretrained_model_s_candidates_are_valid_and_are_not_blended(project, image_model):
    named = f"train.inputs.model_name={image_model}"
    request, candidates = compiled(project, named, "sweep.limits.max_total_trials=8")
    for inputs in candidates:
        assert inputs.items() <= settings_from(TRAINERS["pretrained"].inputs, inputs).items()
    assert (len(candidates), request.inputs["folds"]) == (8, 1)
    assert not project.spec(named, "sweep=auto").ensembles


@pytest.mark.usefixtures("prefect_server", "warm_jobs")
@pytest.mark.parametrize(
    ("anywhere", "trainer"),
    [
        pytest.param(place, name, marks=() if (place, name) == ("local", "sklearn") else pytest.mark.soak)
        for place in ("local", "azure")
        for name in MODULES
    ],
    indirect=["anywhere"],
)
def test_a_retrain_tries_the_champions_inputs_and_an_unchanged_one_starts_nothing(anywhere, trainer):
    own = {"model": "linear", "C": 0.123} if trainer == "sklearn" else {"learning_rate": 0.0123}
    anywhere.write_spec(train={"trainer": trainer, "inputs": own}, promote={"when": "always"})
    anywhere.run()
    anywhere.write_data(customers(320))
    anywhere.change_spec(
        train={"trainer": trainer}, sweep={"search_space": "auto", "limits": {"max_total_trials": 3}}
    )
    result = anywhere.run()
    assert [trial.status for trial in result.trials] == ["completed"] * 3
    assert (result.trials[0].inputs, result.challenger > 0.9) == (own, True)
    assert anywhere.run().outcome == "unchanged"


def test_time_order_varies_how_much_old_rows_count_and_catboost_joins_only_where_it_is_installed(project):
    rule = (preparation := dataset(project).preparation).rule.model_copy(update={"time": "visits"})
    ordered = {"preparation": preparation.model_copy(update={"rule": rule})}
    timed = compiled(project, **ordered)[1]
    request, plain = compiled(project)

    assert len({each.get("half_life") for each in timed}) > 3
    assert anchors_of(TRAINERS["sklearn"], dataset(project).model_copy(update=ordered)) == timed[:5]
    assert not any("half_life" in each or each["model"] == "catboost" for each in plain)
    declared = ENVIRONMENT.packages.model_copy(update={"pip": ("catboost==1.2.10",)})
    sweep = compile_auto_sweep(request.sweep, TRAINERS["sklearn"], dataset(project), declared)
    assert "model=catboost" in str(sweep.search_space)


def test_the_default_environment_has_catboost_only_for_a_spec_that_may_fit_it(project):
    def has_it(**sections):
        project.write_spec(**sections)
        found = packages_here(project.spec()), definition_for(project.spec(), gpu=False).packages
        assert not any("catboost" in str(each.pip) for each in found)
        return {"catboost" in str(each.support) for each in found}

    assert has_it(sweep="auto") == has_it(train={"inputs": {"model": "catboost"}}) == {True}
    assert has_it() == has_it(sweep="auto", environment={"pip_requirements": ["humanize"]}) == {False}


@pytest.mark.parametrize(
    ("sections", "revision"),
    [
        ({}, 3),
        ({"sweep": "auto"}, 3),
        ({"train": {"inputs": {"model": "linear"}}}, 2),
        ({"train": {"inputs": {"max_depth": 2}}}, 2),
        ({"sweep": {"search_space": {"max_depth": {"type": "choice", "values": [2]}}}}, 2),
    ],
)
def test_only_a_spec_that_leaves_the_model_to_the_trainer_gets_the_new_default(project, sections, revision):
    project.write_spec(**sections)
    compute = Compute(name="c", max_jobs=1, has_gpu=False)

    request = training_request(project.spec(), dataset(project), bundled_code(), ENVIRONMENT, compute)

    assert request.parts["trainer"] == f"sklearn/{revision}"
    assert (model_of(request.inputs) == "auto" and "default_model" not in request.settings) == (revision == 3)


@pytest.mark.slow
@pytest.mark.usefixtures("prefect_server", "warm_jobs")
def test_a_sweep_in_time_ends_in_an_ensemble_that_is_refitted_reported_and_reused(anywhere, capsys):
    rows = customers(500).assign(day=pd.date_range("2024-01-01", periods=500))
    notes = np.random.default_rng(0).choice(["asked about the bill", "wants a new phone"], 500)
    anywhere.write_data(rows.assign(note=[f"{each} on call {n}" for n, each in enumerate(notes)]))
    anywhere.write_spec(
        split={"time": "day"}, sweep={"search_space": "auto", "limits": {"max_total_trials": 4}}
    )
    planned = [each.step for each in make_plan(anywhere.workspace, anywhere.spec()).steps[3:]]

    result = anywhere.run()

    assert (
        sorted(job.step for job in result.jobs)
        == sorted(planned)
        == ["ensemble", "refit", "score", "score", "sweep", "train"]
    )
    assert (result.outcome, result.source, result.challenger > 0.9) == ("promoted", result.jobs[2].name, True)
    assert {each.trial for each in result.ensemble.members} <= {each.name for each in result.trials}
    weights = [each.weight for each in result.ensemble.members]
    served = mlflow.sklearn.load_model(str(anywhere.workspace.models.fetch(anywhere.versions()[0])))
    assert served[-1].core.weights.tolist() == pytest.approx(weights)
    assert f"weighted mean of {len(weights)} trials" in result.report.read_text()
    assert make_plan(anywhere.workspace, anywhere.spec()).max_new_jobs == 0
    assert anywhere.run().outcome == "unchanged"
    summarise(result, Path("retrainer.yaml"))
    said = capsys.readouterr().out
    assert f"ensemble   {len(weights)} trials" in said
    assert "the training job did" not in said
