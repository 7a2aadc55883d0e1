"""A model that a user's script has saved, asked as its author would ask it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError, listed
from ..portable.cells.canonical import typed_classes
from ..portable.cells.schema import Schema
from .class_answers import are_codes, are_labels, label_and_probabilities, named_columns, table_of
from .input_types import conversions, guesses, library_of
from .predictions import PREDICTION, PROBABILITY, one_for_each_row, predictions_of
from .prepare_steps import PrepareSteps, StepError, features_of

_NETWORKS = {"pytorch", "tensorflow", "keras", "onnx"}
# What statsmodels calls the column of ones that `add_constant` adds.
_CONSTANT = "const"


class ScriptModel:
    def __init__(
        self, pyfunc: Any, raw: Any, schema: Schema, classes: Sequence[str], *, settled: bool
    ) -> None:
        """`raw` is the library's own object inside MLflow's, or None."""
        self._pyfunc, self._raw, self._inputs = pyfunc, raw, pyfunc.metadata.get_input_schema()
        self.classes = classes
        # The gate has found that it does not answer in labels.
        self.settled = settled
        self._is_network = bool(_NETWORKS & pyfunc.metadata.flavors.keys())
        # Set once it has answered in codes or bare probabilities, for which it needs `classes`.
        self.is_coded = False
        self._take(schema)

    def _take(self, schema: Schema) -> None:
        """Finds which of these columns it takes, and in which types."""
        raw = self._raw
        self.columns = self._columns(list(schema.features))
        self._conversions = conversions(raw, self._inputs, self.columns, schema)
        self._guesses = guesses(raw, [name for name in self.columns if name not in self._conversions], schema)

    def table(self, rows: pd.DataFrame, *, probabilities: bool) -> pd.DataFrame:
        typed = rows.assign(**{name: convert(rows[name]) for name, convert in self._conversions.items()})
        try:
            table = self._table(typed, probabilities)
        except (AttributeError, TypeError, ValueError) as error:
            table = self._guessing(rows, typed, probabilities, error)
        return table if probabilities else table[[n for n in table.columns if not n.startswith(PROBABILITY)]]

    def takes_text(self, name: str) -> bool:
        """Whether its signature or a fitted part shows that this column was text."""
        convert = self._conversions.get(name)
        with suppress(TypeError, ValueError):
            return convert is not None and isinstance(pd.Series(convert(pd.Series([7])))[0], str)
        return False

    def _guessing(
        self, rows: pd.DataFrame, typed: pd.DataFrame, probabilities: bool, error: Exception
    ) -> pd.DataFrame:
        """Tries the types that the model may have been fitted on, and keeps the first that work."""
        for guess in self._guesses:
            with suppress(Exception):
                table = self._table(
                    typed.assign(**{name: each(rows[name]) for name, each in guess.items()}), probabilities
                )
                self._conversions.update(guess)
                return table
        raise error

    def _table(self, rows: pd.DataFrame, probabilities: bool) -> pd.DataFrame:
        raw = self._raw
        if is_estimator(raw) and (hasattr(raw, "predict_proba") or library_of(raw) != "catboost"):
            named = getattr(raw, "classes_", None)
            if named is not None or not self.classes:
                table = predictions_of(raw, rows, probabilities=probabilities)
                return (
                    self._decoded(table, list(named))
                    if named is not None and are_codes(named, self.classes)
                    else table
                )
        answers = self._answers(rows)
        if not (isinstance(answers, (dict, pd.DataFrame)) and len(list(answers)) > 1) or self._is_network:
            return self._understood(
                np.asarray(pd.DataFrame(answers) if isinstance(answers, dict) else answers), len(rows)
            )
        given = pd.DataFrame(answers).reset_index(drop=True)
        found, used = self._of_columns(given, len(rows))
        # One that was not taken for a class's probability must not pass for one.
        extras = given.drop(columns=used).rename(
            columns=lambda n: re.sub(f"^(?={PROBABILITY})", "other_", str(n))
        )
        return found.join(extras[[name for name in extras.columns if name not in (*found, *rows)]])

    def _of_columns(self, given: pd.DataFrame, rows: int) -> tuple[pd.DataFrame, list[Any]]:
        """The answer in a table of several columns, and the columns that it was taken from."""
        if named := named_columns(given, self.classes):
            return named
        labels, rates = label_and_probabilities(given)
        rated = given[rates].to_numpy(dtype=float)
        decided = self._understood(given[labels[0]].to_numpy(), rows, decides=True) if labels else None
        if decided is not None and not (
            self.classes and rated.shape[1] in (len(self.classes), len(self.classes) == 2) and rated.size
        ):
            return decided, labels
        found = self._understood(rated, rows, rates=True)
        return found if decided is None else found.assign(**{PREDICTION: decided[PREDICTION]}), labels + rates

    def _understood(
        self, answers: Any, rows: int, *, decides: bool = False, rates: bool = False
    ) -> pd.DataFrame:
        """`decides` says that the answers are labels or codes, and `rates` that they are probabilities."""
        may_be_labels = answers.size == rows and not rates and (decides or not self.settled)
        if (
            self.classes
            and answers.shape[:1] == (rows,)
            and not (may_be_labels and are_labels(answers, self.classes))
        ):
            logits = answers.size == rows and self._gives_logits
            if (found := table_of(answers, self.classes, logits=logits)) is not None:
                self.is_coded = True
                return found[[PREDICTION]] if decides else found
        return pd.DataFrame({PREDICTION: one_for_each_row(answers, rows)})

    def _answers(self, rows: pd.DataFrame) -> Any:
        raw, library = self._raw, library_of(self._raw)
        if library == "catboost" and len(raw.classes_):
            rated = raw.predict(rows, prediction_type="Probability")
            return (
                rated if are_codes(raw.classes_, self.classes) else pd.DataFrame(rated, columns=raw.classes_)
            )
        if is_estimator(raw) or library == "lightgbm":
            return raw.predict(rows)
        if library == "xgboost":
            given = rows if raw.feature_names else rows.to_numpy()
            return raw.predict(import_module("xgboost").DMatrix(given, enable_categorical=True))
        if library == "statsmodels" and hasattr(raw.model, "exog_names") and not hasattr(raw, "forecast"):
            return np.asarray(raw.predict(self._with_constant(rows)))
        inputs = self._inputs
        if inputs is not None and inputs.is_tensor_spec() and not inputs.has_input_names():
            return self._pyfunc.predict(rows.to_numpy(dtype=inputs.numpy_types()[0]))
        return self._pyfunc.predict(rows)

    def _with_constant(self, rows: pd.DataFrame) -> pd.DataFrame:
        names = self._raw.model.exog_names
        if hasattr(self._raw.model, "formula") or _CONSTANT not in names or _CONSTANT in rows:
            return rows
        rows = rows.copy()
        rows.insert(names.index(_CONSTANT), _CONSTANT, 1.0)
        return rows

    def _decoded(self, table: pd.DataFrame, codes: list[Any]) -> pd.DataFrame:
        self.is_coded, labels = True, typed_classes(self.classes)
        table[PREDICTION] = np.array(labels)[table[PREDICTION].to_numpy().astype(int)]
        return table.rename(
            columns={f"{PROBABILITY}{code}": f"{PROBABILITY}{label}" for code, label in zip(codes, labels)}
        )

    @cached_property
    def _gives_logits(self) -> bool:
        """A network that does not end in a sigmoid leaves the range from 0 to 1 on wild rows."""
        if not self._is_network:
            return False
        wild = (
            np.random.RandomState(0).normal(size=(60, len(self.columns)))
            * np.repeat([1, 100, 10_000], 20)[:, None]
        )
        rows = pd.DataFrame(wild.round(), columns=self.columns)
        answers = np.asarray(
            self._answers(rows.assign(**{n: each(rows[n]) for n, each in self._conversions.items()}))
        )
        return bool(((answers < 0) | (answers > 1)).any())

    def _columns(self, features: list[str]) -> list[str]:
        """Those that the fitted model names, else those of its signature, else all that it was offered."""
        raw, inputs = self._raw, self._inputs
        names = _fitted_names(raw)
        # A library makes names up for an array, and LightGBM writes _ for a space.
        if names and not all(
            name not in features and re.fullmatch(r"(Column_|x)?[0-9]+", name) for name in names
        ):
            spaced = {re.sub(r"\s", "_", name): name for name in features}
            return [name if name in features else spaced.get(name, name) for name in names]
        return (
            [str(name) for name in inputs.input_names()] if inputs and inputs.has_input_names() else features
        )


class PreparedModel(ScriptModel):
    """A pipeline's model behind its prepare steps. It is asked with raw rows, and its columns are theirs."""

    def __init__(
        self, steps: PrepareSteps, pyfunc: Any, raw: Any, classes: Sequence[str], *, settled: bool
    ) -> None:
        self._steps, self._has_columns = steps, False
        super().__init__(pyfunc, raw, Schema(), classes, settled=settled)

    def _take(self, schema: Schema) -> None:
        """Only the steps can tell the columns."""
        if schema.features and not self._has_columns:
            super()._take(schema)
            self._has_columns = True

    def table(self, rows: pd.DataFrame, *, probabilities: bool) -> pd.DataFrame:
        try:
            prepared = self._steps.run(rows)
        except StepError as error:
            raise InputError(str(error), "Check the rows against what those steps expect.") from None
        texts = [str(name) for name in prepared if prepared[name].dtype == object]
        self._take(Schema(features_of(prepared), text=texts, types=dict.fromkeys(texts, "text")))
        if missing := [name for name in self.columns if name not in prepared]:
            raise InputError(
                f"The model needs columns that the prepare steps do not give: {listed(missing, 20)}.",
                "Make them without the target, in a step that train.prepare names or inside the model.",
            )
        if codes := [name for name in self.columns if name not in self._steps.text and self.takes_text(name)]:
            # The training step read these as text, though they may all be digits.
            self._steps.text += codes
            if set(codes) - set(texts):
                return self.table(rows, probabilities=probabilities)
        return super().table(prepared[self.columns], probabilities=probabilities)


def is_estimator(model: Any) -> bool:
    """Whether it is in scikit-learn's style, so that it gives probabilities and enforces no signature."""
    return hasattr(model, "predict") and hasattr(model, "get_params")


def _fitted_names(raw: Any) -> list[str]:
    library = library_of(raw)
    if library == "statsmodels":
        names = () if hasattr(raw.model, "formula") else getattr(raw.model, "exog_names", None)
        return [name for name in names or () if name != _CONSTANT]
    if library == "lightgbm" and not is_estimator(raw):
        return list(raw.feature_name())
    found = (getattr(raw, name, None) for name in ("feature_names_in_", "feature_names_", "feature_names"))
    return [str(name) for name in next((each for each in found if each is not None), ())]


def explained(error: Exception, doing: str) -> InputError:
    """The true cause of a failure to load or to ask a model, with its remedy."""
    said = f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0][:400].rstrip('.')}"
    if isinstance(error, ImportError):
        remedy = (
            "Declare that package in the spec's environment, or name the module in save_model's code_paths."
        )
    elif "__main__" in str(error):
        remedy = 'Use serialization_format="cloudpickle", or move that code to a module beside the script.'
    elif doing == "be loaded":
        remedy = "Check that mlflow.pyfunc.load_model loads it in a new process."
    else:
        remedy = (
            "It is given raw rows, as they are in its CSV file. Put the script's preprocessing inside "
            "the model, or save the model with a signature that has the columns' types. "
            "For a pipeline, name the steps that prepare rows in train.prepare."
        )
    return InputError(f"The model could not {doing}: {said}.", remedy)
