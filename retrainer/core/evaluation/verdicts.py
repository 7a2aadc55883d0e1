"""Puts the gate's decision into one sentence. Nothing reads those words back."""

from dataclasses import replace

from retrainer.core.evaluation.gate import (
    ROUNDING,
    Decision,
    Evidence,
    Rule,
    decide,
    is_clearly_worse,
    least_gain,
)
from retrainer.core.formatting import describe_metric, rounded
from retrainer.core.records import Comparison, Outcome, Verdict
from retrainer.core.spec.schema import Promote

# Each continues "The challenger".
CLAIMS: dict[tuple[Rule, Outcome], str] = {
    (Rule.NO_SCORE, "kept"): "gives no finite {metric}",
    (Rule.INCOMPARABLE, "incomparable"): "cannot be compared with {rival}, since {why}",
    (Rule.ALWAYS, "promoted"): "is forced in by promote.when: always",
    (Rule.NEVER, "kept"): "is kept out by promote.when: never",
    (Rule.FIRST_MODEL, "promoted"): "is the first model",
    (Rule.BETTER, "promoted"): "is clearly better than {rival}",
    (Rule.BETTER, "inconclusive"): "leads {rival}, but {doubt}",
    (Rule.BETTER, "kept"): "is no better than {rival}{least}",
    (Rule.NOT_WORSE, "promoted"): "is {close} {rival}",
    (Rule.NOT_WORSE, "kept"): "is worse than {rival}",
    (Rule.ROUTINE, "promoted"): "has newer data, and is {close} {rival}",
    (Rule.ROUTINE, "kept"): "is clearly worse than {rival}",
    (Rule.NEW_ROWS, "promoted"): "is clearly better than {rival} since the data has changed",
    (Rule.FLOOR, "kept"): "misses promote.floor of {floor}",
    (Rule.FLOOR, "incomparable"): "gives no probabilities, which promote.floor needs",
    (Rule.SLICES, "kept"): "is clearly worse than {rival} where {slice}",
    (Rule.SUSPECT_ROWS, "kept"): "learned from suspect rows that nobody has accepted",
    (Rule.SUSPECT_ROWS, "incomparable"): "learned from new rows that could not be checked",
    (Rule.ROLLBACK, "kept"): "is trained as version {rolled_back} was, which was rolled back",
    (Rule.BASELINE, "kept"): "has learned nothing that a constant does not know",
    (Rule.BASELINE, "inconclusive"): "leads a constant, but {doubt}",
}


def verdict_on(
    promote: Promote, evidence: Evidence, rival: str, rows: str, why: str | None = None
) -> Verdict:
    """`rival` and `rows` name what the challenger was compared with, and on. `why` says why it was not."""
    decision, shown_first = decide(promote, evidence), list[Comparison]()
    if decision.on_new_rows and evidence.new_rows and (new := evidence.new_rows.comparison):
        shown_first, rows = (
            [*filter(None, [evidence.comparison])],
            f"on the {new.rows:,} new rows of the holdout",
        )
        evidence = replace(evidence.new_rows, comparison=new.model_copy(update={"label": "Its new rows"}))
    found = evidence.comparison
    worse = next(filter(is_clearly_worse, evidence.slices), None) if decision.rule is Rule.SLICES else None
    reason = f"The challenger {(claim := _claim(decision, promote, evidence, rival, why))}"
    if evidence.score is not None:
        shown, whose = worse or found, "" if rival in claim else f" for {rival}"
        scores = (
            f"{rounded(shown.challenger)} against {rounded(shown.rival)}{whose}"
            if shown
            else rounded(evidence.score)
        )
        rows = f"on its {worse.rows:,} rows" if worse else rows
        reason += f" ({describe_metric(evidence.metric)} {scores}, {rows})"
    details = []
    if promote.when == "never":
        free = promote.model_copy(update={"when": "auto" if promote.min_improvement is None else "better"})
        otherwise = decide(free, evidence)
        done = "promoted it" if otherwise.outcome == "promoted" else "turned it down"
        details.append(
            f"Otherwise the gate would have {done}: it {_claim(otherwise, free, evidence, rival, why)}."
        )
    return Verdict(
        outcome=decision.outcome,
        reason=f"{reason}.",
        rule=decision.rule.name.lower(),
        details=tuple(details),
        metric=evidence.metric,
        challenger=evidence.score,
        champion=found.rival if found and evidence.baseline is None else None,
        rival=rival,
        comparisons=()
        if evidence.self_reported
        else (*shown_first, *filter(None, [found]), *evidence.slices),
        self_reported=evidence.self_reported,
    )


def _claim(decision: Decision, promote: Promote, evidence: Evidence, rival: str, why: str | None) -> str:
    found, least = evidence.comparison, rounded(least_gain(promote, evidence))
    return CLAIMS[decision.rule, decision.outcome].format(
        metric=describe_metric(evidence.metric),
        rival=rival,
        why=why or f"that has no finite {describe_metric(evidence.metric)}",
        doubt=f"the holdout has {found.shortage}" if found and found.shortage else "that may be chance",
        least=f" by promote.min_improvement of {least}" if found and found.gain > ROUNDING else "",
        close=found and _closeness(found, decision.rule),
        floor=f"{promote.floor or 0:g}",
        slice=next((each.label for each in evidence.slices if is_clearly_worse(each)), ""),
        rolled_back=evidence.change.rolled_back,
    )


def _closeness(found: Comparison, rule: Rule) -> str:
    if rounded(found.challenger) == rounded(found.rival):
        return "as good as"
    if found.gain > 0:
        return "better than" if (found.low or 0) > 0 else "no worse than"
    return "not clearly worse than" if rule is Rule.ROUTINE else "within the tolerance of"
