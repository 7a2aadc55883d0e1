"""A run's result in Markdown, in which the user's text stays text."""

import re
from collections.abc import Mapping

from retrainer.core.records.formatting import describe_inputs, describe_standing, rounded
from retrainer.core.records.results import RunResult
from retrainer.core.report.links import Links

_WARNINGS = 20


def escape_markdown(text: object) -> str:
    """Character references, which no Markdown reader takes for markup, a link or a table's edge."""
    line = " ".join(str(text).split())
    return re.sub(
        r"[\\`*\[\]<>&|~$@#!]|(?<![^\W_])_|_(?![^\W_])|:(?=/)|(?<=www)\.|^[-+=]",
        lambda m: f"&#{ord(m[0])};",
        line,
    )


def link_line(pages: Mapping[str, str | None]) -> str:
    """A link for each of these titles that has an address."""
    safe = {title: url for title, url in pages.items() if url and re.fullmatch(r"https?://[^\s<>]+", url)}
    return " · ".join(f"[{escape_markdown(title)}](<{url}>)" for title, url in safe.items())


def pages_of(links: Links, result: RunResult) -> dict[str, str]:
    pages = {"Report": links.report(result.report), "History": links.history}
    if result.model:
        where = "Azure ML Studio" if links.studio else "MLflow"
        pages[f"Version {result.model.version} in {where}"] = links.version(result.model.version)
    return pages | links.decisions_after(result)


def summary_of(headline: str, result: RunResult, links: Links | None = None) -> str:
    pages = link_line(pages_of(links, result)) if links else ""
    lines = [f"### {escape_markdown(headline)}", "", pages, "", escape_markdown(result.reason), ""]
    if result.comparisons:
        lines += [
            f"| {escape_markdown(result.metric)} | Rows | Challenger | Rival | Gain | Interval |",
            "|---" * 6 + "|",
        ]
    for each in result.comparisons:
        interval = "none" if each.low is None else f"{rounded(each.low)} to {rounded(each.high or 0)}"
        scores = " | ".join(map(rounded, (each.challenger, each.rival, each.gain)))
        lines.append(f"| {escape_markdown(each.label)} | {each.rows:,} | {scores} | {interval} |")
    facts = [*result.notices, *result.details, f"Challenger: {result.source}"]
    if fresh := result.champion_on_new_rows:
        facts.append(f"New rows: {describe_standing(fresh)}")
    if result.champion_age_days is not None:
        facts.append(f"The champion's age: {result.champion_age_days:.1f} days")
    facts += [
        f"Best of {len(result.trials)} trials: {describe_inputs(t.inputs)}" for t in result.trials if t.best
    ]
    if mean := result.ensemble:
        facts.append(
            f"An ensemble of {len(mean.members)} trials: {mean.megabytes:.1f} MB, "
            f"and {mean.row_milliseconds:.0f} ms for one row"
        )
    facts += result.data.warnings[:_WARNINGS]
    facts += [] if links and links.history else [f"The whole report: {result.report}"]
    lines += ["", *(f"- {escape_markdown(fact)}" for fact in facts)]
    for job in result.jobs:
        if job.url and re.fullmatch(r"https://[^\s<>]+", job.url):
            lines.append(f"- [{escape_markdown(job.name)}](<{job.url}>)")
    return "\n".join(lines)
