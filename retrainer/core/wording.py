"""One-line descriptions of records, shared by the plan, the live display and Prefect's logs."""

from collections.abc import Mapping

from retrainer.core.challenger import best_trial
from retrainer.core.records import Compute, Connection, Dataset, Environment, Verdict, Work


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_inputs(inputs: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={f'{v:.4g}' if isinstance(v, float) else v}" for name, v in inputs.items())


def describe_data(data: Dataset) -> str:
    return (
        f"{data.task} of {data.preparation.target}; "
        f"{data.train_rows:,} rows to train on, {data.holdout_rows:,} held out"
    )


def describe_environment(environment: Environment) -> str:
    if environment.reference:
        return (
            f"{environment.reference} ({'exists' if environment.reused else 'new; its first job builds it'})"
        )
    if not environment.built:
        return f"the current interpreter (Python {environment.python})"
    return f"{'built earlier' if environment.reused else 'built'} (Python {environment.python})"


def describe_compute(compute: Compute) -> str:
    machines = [compute.size or "", "spot" if compute.spot else "", "" if compute.reused else "new"]
    at_once = (
        []
        if compute.type in ("serverless", "kubernetes")
        else [f"{counted(compute.max_jobs, 'job')} at a time"]
    )
    return ", ".join(filter(None, [compute.name, *machines, *at_once]))


def describe_connection(connection: Connection) -> str:
    if connection.workspace == "local":
        return f"local workspace at {connection.home}"
    return f"Azure ML workspace {connection.azure.workspace_name} in {connection.azure.resource_group}"


def describe_work(work: Work) -> str:
    text = f"{work.job.name}{' (reused)' if work.reused else ''}"
    sweep = work.request.sweep
    if sweep and (best := best_trial(work.job.trials, sweep.goal)):
        text += f": best {sweep.metric} {best.score:.4f} in {counted(len(work.job.trials), 'trial')}"
    return text


def describe_scores(verdict: Verdict) -> str:
    sides = {"challenger": verdict.challenger, "champion": verdict.champion}
    scores = [f"{side} {score:.4f}" for side, score in sides.items() if score is not None]
    return f"holdout {verdict.metric}: {', '.join(scores) or 'no score'}"
