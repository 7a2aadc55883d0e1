"""Gives a model of series its table: the newest values of the spec's data, and the rows to forecast."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from retrainer.core.base.events import Note, emit
from retrainer.core.data.preparation import version_of
from retrainer.core.errors import RowsStoppedError, UsageError
from retrainer.core.new_rows.job_tags import FLAGGED_TAG, is_accepted
from retrainer.core.new_rows.series import fault_keys, findings_of
from retrainer.core.records import Dataset, ModelVersion, Run
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace
from retrainer.programs.common.clean_csv import numbers_of, read_as_text
from retrainer.programs.common.errors import listed
from retrainer.programs.common.files import FUTURE_FILE, REFIT_FILE
from retrainer.programs.portable.cells.canonical import matched, name_key
from retrainer.programs.portable.forecast.columns import SeriesColumns, prepared
from retrainer.programs.portable.forecast.panel import SERIES, TICK, VALUE
from retrainer.programs.prepare.scoring_rows import clean_rows
from retrainer.programs.series.faults import SHIFT, faults_in
from retrainer.programs.series.survey import Series


@contextmanager
def with_history(
    workspace: Workspace, spec: Spec, model: ModelVersion, asked: Path | None, keep: Sequence[str]
) -> Iterator[Path]:
    """A file for the model to score. With nothing `asked`, it asks for each series' next horizon."""
    assert model.lineage is not None
    stored = json.loads(workspace.resources.schema(data := model.lineage.data))
    columns = SeriesColumns.of(stored)
    if others := [name for name in keep if name_key(name) not in map(name_key, columns.key)]:
        raise UsageError(
            f"A forecast cannot keep {listed(others)}.", f"Join it by {listed(columns.key)}, which it has."
        )
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        given = _read(asked, data, stored, scratch) if asked else None
        today = _newest(workspace, spec, model, stored, scratch)
        if given is None and today is None:
            raise UsageError("Without the spec's data, the next horizon is unknown.", "Name a file of rows.")
        rows = _next_horizon(today) if given is None and today else given
        assert rows is not None
        if (rows[columns.target] != "").all():
            rows[columns.target] = ""
        if today:
            rows = pd.concat([today.cells[today.rows[VALUE].notna()], _with_known(rows, today)])
        # Typed, so that no number is read by the training file's decimal mark once more.
        numbers = [name for name in (*columns.known, columns.target) if stored["types"][name] == "number"]
        rows = rows.fillna("").assign(
            **{n: lambda table, n=n: numbers_of(table[n]) for n in numbers if n in rows}
        )
        rows.to_parquet(scratch / "rows.parquet", index=False)
        yield scratch / "rows.parquet"


def _read(source: Path, data: Dataset, stored: dict[str, object], scratch: Path) -> pd.DataFrame:
    """As the training data was read. A known column that is absent stays so."""
    preparation, columns = data.preparation, SeriesColumns.of(stored)
    needed = stored | {"unused": columns.known}
    for note in clean_rows(source, file := scratch / "rows.csv", preparation.reading, columns.target, needed):
        emit(Note(note))
    return _own_columns(read_as_text(file), columns, source.name)


def _own_columns(cells: pd.DataFrame, columns: SeriesColumns, name: str) -> pd.DataFrame:
    found = matched([*columns.key, *columns.known, columns.target], list(cells.columns))
    if missing := [each for each in columns.key if each not in found]:
        raise UsageError(f"A forecast needs columns that {name} lacks: {listed(missing)}.", "Supply them.")
    cells = cells[list(found.values())].set_axis(list(found), axis="columns")
    return prepared(cells if columns.target in found else cells.assign(**{columns.target: ""}))


def _newest(
    workspace: Workspace, spec: Spec, model: ModelVersion, stored: dict[str, object], scratch: Path
) -> Series | None:
    """None if a released model has come without its data."""
    assert model.lineage is not None
    data, columns = model.lineage.data, SeriesColumns.of(stored)
    if not spec.data.is_local:
        today = workspace.resources.ensure_data(spec, model, Run("predict"))
        parts = [_part(workspace, today, name, columns, scratch) for name in (REFIT_FILE, FUTURE_FILE)]
        cells, is_new = pd.concat(parts), today.version != data.version
    elif model.lineage.release and not any(each.exists() for each in spec.data.local_paths):
        emit(
            Note(
                "The spec's data is not here, so the forecast starts from the values that the model carries."
            )
        )
        return None
    else:
        cells, is_new = (
            _read(spec.data.local, data, stored, scratch),
            version_of(spec.data.local) != data.version,
        )
    cells = cells[(cells[columns.time] != "") | (cells[columns.target] != "")]
    found = Series.of(columns, cells.reset_index(drop=True))
    if is_new and not model.lineage.release and spec.data.checks.new_labels != "ignore":
        _check(
            workspace,
            spec,
            model,
            found,
            Series.of(columns, _part(workspace, data, REFIT_FILE, columns, scratch)),
        )
    return found


def _part(
    workspace: Workspace, data: Dataset, name: str, columns: SeriesColumns, scratch: Path
) -> pd.DataFrame:
    (scratch / name).write_bytes(workspace.resources.part(data, name))
    return _own_columns(read_as_text(scratch / name), columns, "the data")


def _check(workspace: Workspace, spec: Spec, model: ModelVersion, today: Series, before: Series) -> None:
    """Rows that would stop a run must not reach a forecast by this way instead."""
    if not (faults := [asdict(each) for each in faults_in(today, before.panel)]):
        return
    entries = [e for e in workspace.jobs.list(spec.name) if e.step == "check" and e.created >= model.created]
    checks = [job for each in entries if (job := workspace.jobs.get(each.name)) and FLAGGED_TAG in job.tags]
    checks = [each for each in checks if each.status == "completed" and not each.expired]
    waved = fault_keys(workspace.jobs, (each for each in checks if is_accepted(each, model)))
    faults = [each for each in faults if each["key"] not in waved]
    text = " ".join(each.text for each in findings_of(faults))
    for job in checks[::-1] if spec.data.checks.new_labels == "stop" else ():
        if fault_keys(workspace.jobs, [job]) & {each["key"] for each in faults}:
            raise RowsStoppedError.of(text, job.name)
    # A shift of level may be real, and a forecast should then follow it.
    if spec.data.checks.new_labels == "stop" and any(each["kind"] != SHIFT for each in faults):
        raise UsageError(
            text, "Nothing was forecast. Correct the data, or accept the rows after `retrainer run`."
        )
    if text:
        emit(Note(text))


def _next_horizon(today: Series) -> pd.DataFrame:
    """In the order in which the data has its series. One with no value yet follows the others."""
    columns, panel, frequency = today.columns, today.panel, today.columns.frequency
    newest, series = np.nanmax(panel.ended), panel.places_of(today.rows.drop_duplicates(SERIES))[:, None]
    ended = panel.ended[series]
    steps = np.nan_to_num(ended, nan=newest) + np.arange(1, columns.horizon + 1)
    wanted, is_early = np.ones(steps.shape, bool), ended <= newest - columns.horizon
    if columns.known:
        has_row = today.has_row(series, steps)
        is_early = (ended < np.nanmedian(ended[~is_early])) & ~has_row.any(axis=1, keepdims=True)
        wanted = np.where(np.isnan(ended), has_row, ~is_early)
    if frequency.unit == "second" and np.nanmax(panel.ended - panel.began) > 7 * frequency.season > 7:
        # Such as the hours in which the shops are shut.
        wanted &= np.isin(steps % frequency.season, today.rows[TICK] // frequency.length % frequency.season)
    if is_early.any():
        fate = "are left out" if columns.known else "are forecast from their own last value"
        emit(Note(f"{is_early.sum():,} of the {len(panel):,} series have ended early, and {fate}."))
    times = pd.Series(panel.times(series, steps)[wanted])
    rows = today.first_cells.iloc[np.broadcast_to(series, steps.shape)[wanted]].reset_index(drop=True)
    rows[columns.time] = times.map({each: frequency.spelled(each) for each in times.unique()})
    return prepared(rows.assign(**{columns.target: ""}))


def _with_known(rows: pd.DataFrame, today: Series) -> pd.DataFrame:
    """A known column that the rows lack comes from the data."""
    columns = today.columns
    if not (absent := [name for name in columns.known if name not in rows and name in today.cells]):
        return rows
    latest = today.rows[[SERIES, TICK]].reset_index().drop_duplicates([SERIES, TICK], keep="last")
    places = columns.read(rows)[[SERIES, TICK]].merge(latest, how="left")["index"]
    if (lacking := places.isna() & (rows[columns.target] == "").to_numpy()).any():
        row = rows.iloc[int(lacking.argmax())].to_dict()
        raise UsageError(
            f"There is no value of {listed(absent)} for {columns.describe(row)} at {row[columns.time]}.",
            f"A forecast reaches {columns.frequency.span(columns.horizon)} beyond the last actual value. For "
            f"those times, add rows with a blank {columns.target!r} to the data, or name a file of them.",
        )
    return rows.assign(**{name: today.cells[name].reindex(places).to_numpy() for name in absent})
