"""Short names for the candidates of an auto sweep, since Azure copies a whole search space into one tag."""

from retrainer.core.records import JobRequest, SweepRequest
from retrainer.core.spec.sections.sweep import Distribution
from retrainer.training.catalog.candidates import CANDIDATE

# The job's input that holds what each name stands for, as JSON.
TABLE_INPUT = "candidates"


def candidates_by_name(sweep: SweepRequest | None) -> dict[str, str]:
    """Empty for any other job."""
    words = sweep.search_space[CANDIDATE].values if sweep and sweep.packed else None
    return {f"c{number}": str(word) for number, word in enumerate(words or ())}


def with_short_names(request: JobRequest) -> JobRequest:
    """The request as it is sent. Its trials choose among the names, and look them up in the table."""
    if not (request.sweep and (names := tuple(candidates_by_name(request.sweep)))):
        return request
    space = {CANDIDATE: Distribution(type="choice", values=names)}
    return request.model_copy(
        update={
            "sweep": request.sweep.model_copy(update={"search_space": space}),
            "command": f"{request.command} --{TABLE_INPUT}=${{{{inputs.{TABLE_INPUT}}}}}",
        }
    )
