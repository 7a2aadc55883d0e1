"""The job that ends `sweep: auto`: it weights the best trials, and fits them as one model."""

from collections.abc import Sequence

from retrainer.core.records import Asset, Ensemble, EnsembleMember, JobRequest, Trial, Work
from retrainer.core.sweeps.auto import anchors_of
from retrainer.training.catalog import ensemble_limits as limits
from retrainer.training.catalog.search_spaces import Inputs
from retrainer.training.catalog.trainers import TRAINERS

# Marks a sweep whose trials keep their out-of-fold predictions.
KEEP_SETTING = "keep_answers"
_BEST, _PREFIX = 24, "answers_"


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
    command = " ".join(word for word in request.command.split(" ") if _PREFIX not in word)
    assets = {name: each for name, each in request.assets.items() if each.kind != "answers"}
    bare = request.model_copy(update={"command": command, "assets": assets})
    return _given(bare, [each.trial for each in ensemble.members], {"ensemble_weights": weights})


def _given(request: JobRequest, trials: list[str], settings: dict[str, str]) -> JobRequest:
    assets = {f"{_PREFIX}{place}": Asset(kind="answers", id=name) for place, name in enumerate(trials)}
    flags = [f"--answers=${{{{inputs.{name}}}}}" for name in assets]
    flags += [f"--{name.replace('_', '-')}=${{{{inputs.{name}}}}}" for name in settings]
    changes = {"command": " ".join([request.command, *flags]), "assets": request.assets | assets}
    return request.model_copy(update=changes | {"settings": request.settings | settings})


def ensemble_of(work: Work, trials: tuple[Trial, ...]) -> Ensemble | None:
    """What the job has fitted. None if no ensemble beat the best trial."""
    if not work.job.has_model:
        return None
    logged, inputs = work.job.metrics, {each.name: each.inputs for each in trials}
    members = [
        EnsembleMember(trial=asset.id, inputs=inputs.get(asset.id, {}), weight=weight)
        for name, asset in work.request.assets.items()
        if asset.kind == "answers" and (weight := logged.get(limits.WEIGHT + name.removeprefix(_PREFIX)))
    ]
    return Ensemble(
        members=tuple(members),
        row_milliseconds=logged.get(limits.MILLISECONDS) or 0,
        megabytes=logged.get(limits.MEGABYTES) or 0,
    )
