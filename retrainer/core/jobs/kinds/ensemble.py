"""The job that ends `sweep: auto`: it weights the best trials, and fits them as one model."""

from collections.abc import Sequence

from retrainer.core.gate.challenger import ANSWERS_PREFIX
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds import train
from retrainer.core.jobs.kinds.sweep import KEEP_SETTING
from retrainer.core.jobs.requests import flag
from retrainer.core.jobs.sweeps.auto import anchors_of
from retrainer.core.records import Asset, Ensemble, JobRequest, Trial, Work
from retrainer.programs.training.catalog.search_spaces import Inputs
from retrainer.programs.training.catalog.trainers import TRAINERS

_BEST = 24


def offered_trials(sweep: Work, anchors: Sequence[Inputs] = ()) -> list[Trial]:
    """The best first. Each kind of model has its best among them, since an ensemble gains by variety."""
    assert sweep.request.sweep is not None
    goal = sweep.request.sweep.goal
    done = [each for each in sweep.job.trials if each.status == "completed" and each.score is not None]
    ranked = sorted(done, key=lambda each: each.score or 0, reverse=goal == "maximize")
    leaders = {each.inputs.get("model"): each for each in reversed(ranked)}
    return [
        each
        for place, each in enumerate(ranked)
        if place < _BEST or each in leaders.values() or each.inputs in anchors
    ]


def ensemble_request(training: JobRequest, sweep: Work) -> JobRequest | None:
    """None if the sweep has fewer than two trials to offer."""
    assert sweep.request.sweep is not None
    assert training.data is not None
    anchors = anchors_of(TRAINERS[training.trainer], training.data)
    if len(trials := offered_trials(sweep, anchors)) < 2:
        return None
    places = [str(place) for place, each in enumerate(trials) if each.inputs in anchors]
    settings = {"metric": sweep.request.sweep.metric} | ({"anchors": ",".join(places)} if places else {})
    request = training.model_copy(
        update={"step": "ensemble", "parts": training.parts | {"of": sweep.job.name}}
    )
    return _given(request, [each.name for each in trials], settings)


def with_fixed_weights(request: JobRequest, ensemble: Ensemble) -> JobRequest:
    """For the refit of an ensemble that the gate has judged."""
    weights = ",".join(str(each.weight) for each in ensemble.members)
    command = " ".join(word for word in request.command.split(" ") if ANSWERS_PREFIX not in word)
    assets = {name: each for name, each in request.assets.items() if each.kind != "answers"}
    bare = request.model_copy(update={"command": command, "assets": assets})
    return _given(bare, [each.trial for each in ensemble.members], {"ensemble_weights": weights})


def _given(request: JobRequest, trials: list[str], settings: dict[str, str]) -> JobRequest:
    assets = {f"{ANSWERS_PREFIX}{place}": Asset(kind="answers", id=name) for place, name in enumerate(trials)}
    flags = [*(flag(name, "answers") for name in assets), *map(flag, settings)]
    changes = {"command": " ".join([request.command, *flags]), "assets": request.assets | assets}
    return request.model_copy(update=changes | {"settings": request.settings | settings})


def request(context: RunContext) -> JobRequest | None:
    """None too if the stored sweep's trials kept no predictions to weight them by."""
    sweep = context.result("sweep")
    if sweep is None or KEEP_SETTING not in context.workspace.jobs.request(sweep.job.name).settings:
        return None
    return ensemble_request(train.request(context), sweep)
