"""Puts the gate's decision into one sentence. Nothing reads those words back."""

from retrainer.core.gate import rules
from retrainer.core.gate.rules import Evidence, Rule, RuleOutcome
from retrainer.core.records import Comparison, Outcome, Verdict
from retrainer.core.records.formatting import describe_metric, rounded
from retrainer.core.spec.sections.promote import Promote

# Each continues "The challenger".
CLAIMS: dict[tuple[Rule, Outcome], str] = {
    ("no_score", "kept"): "gives no finite {metric}",
    ("incomparable", "incomparable"): "cannot be compared with {rival}, since {why}",
    ("always", "promoted"): "is forced in by promote.when: always",
    ("never", "kept"): "is kept out by promote.when: never",
    ("first_model", "promoted"): "has no champion to face",
    ("better", "promoted"): "is clearly better than {rival}",
    ("better", "inconclusive"): "leads {rival}, but {doubt}",
    ("better", "kept"): "is no better than {rival}{least}",
    ("not_worse", "promoted"): "is {close} {rival}",
    ("not_worse", "kept"): "is worse than {rival}",
    ("routine", "promoted"): "has newer data, and is {close} {rival}",
    ("routine", "kept"): "is clearly worse than {rival}",
    ("new_rows", "promoted"): "is clearly better than {rival} on the new rows",
    ("floor", "kept"): "misses promote.floor of {floor}",
    ("floor", "incomparable"): "gives no probabilities, which promote.floor needs",
    ("slices", "kept"): "is clearly worse than {rival} where {slice}",
    ("suspect_rows", "kept"): "learned from suspect rows that nobody has accepted",
    ("suspect_rows", "incomparable"): "learned from new rows that could not be checked",
    ("rollback", "kept"): "is trained as version {rolled_back} was, which was rolled back",
    ("baseline", "kept"): "has learned nothing that a constant does not know",
    ("baseline", "inconclusive"): "leads a constant, but {doubt}",
}


def verdict_on(
    promote: Promote, evidence: Evidence, rival: str, rows: str, why: str | None = None
) -> Verdict:
    """`rival` and `rows` name what the challenger was compared with, and on. `why` says why it was not."""
    decision, table, details = rules.decide(promote, evidence), [evidence.comparison], []
    if promote.when == "never":
        free = promote.model_copy(update={"when": "auto" if promote.min_improvement is None else "better"})
        done = (
            "promoted it"
            if (would := rules.decide(free, evidence)).outcome == "promoted"
            else "turned it down"
        )
        details = [f"Otherwise the gate would have {done}: it {_claim(would, free, evidence, rival, why)}."]
    if decision.on_new_rows and evidence.new_rows and (new := evidence.new_rows.comparison):
        evidence, rows = evidence.new_rows, f"on {new.rows:,} of them"
        table.append(new.model_copy(update={"label": "Its new rows"}))
    shown, claim = evidence.comparison, _claim(decision, promote, evidence, rival, why)
    if decision.rule == "slices" and (shown := next(filter(rules.is_clearly_worse, evidence.slices))):
        rows = f"on its {shown.rows:,} rows"
    if evidence.score is not None:
        whose = "" if rival in claim else f" for {rival}"
        pair = shown and f"{rounded(shown.challenger)} against {rounded(shown.rival)}{whose}"
        naive = evidence.naive if evidence.baseline is None else None
        beside = f", and {rounded(naive.rival)} for seasonal naive" if naive else ""
        claim += f" ({describe_metric(evidence.metric)} {pair or rounded(evidence.score)}{beside}, {rows})"
    return Verdict(
        outcome=decision.outcome,
        reason=f"The challenger {claim}.",
        rule=decision.rule,
        details=tuple(details),
        metric=evidence.metric,
        challenger=evidence.score,
        champion=evidence.comparison.rival if evidence.comparison and evidence.baseline is None else None,
        rival=rival,
        baseline=evidence.naive.rival if evidence.naive else None,
        comparisons=() if evidence.self_reported else (*filter(None, table), *evidence.slices),
        self_reported=evidence.self_reported,
    )


def _claim(decision: RuleOutcome, promote: Promote, evidence: Evidence, rival: str, why: str | None) -> str:
    found, least = evidence.comparison, rules.least_gain(promote, evidence)
    if evidence.naive and decision.rule in ("first_model", "baseline"):
        wins = "beats" if evidence.naive.gain > rules.ROUNDING else "equals"
        return f"{'loses to' if evidence.loses_to_naive else wins} seasonal naive"
    return CLAIMS[decision.rule, decision.outcome].format(
        metric=describe_metric(evidence.metric),
        rival=rival,
        why=why or f"that has no finite {describe_metric(evidence.metric)}",
        doubt=f"the holdout has {found.shortage}" if found and found.shortage else "that may be chance",
        least=f" by promote.min_improvement of {least:.3g}" if found and found.gain > rules.ROUNDING else "",
        close=found and _closeness(found, decision.rule),
        floor=f"{promote.floor or 0:g}",
        slice=next((each.label for each in evidence.slices if rules.is_clearly_worse(each)), ""),
        rolled_back=evidence.change.rolled_back,
    )


def _closeness(found: Comparison, rule: Rule) -> str:
    if rounded(found.challenger) == rounded(found.rival):
        return "as good as"
    if found.gain > 0:
        return "better than" if (found.low or 0) > 0 else "no worse than"
    return "not clearly worse than" if rule == "routine" else "within the tolerance of"
