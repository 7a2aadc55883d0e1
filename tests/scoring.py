"""A prepared dataset, and the four ways in which a model of it is asked."""

import json

import pandas as pd

from retrainer.programs.common.files import HOLDOUT_FILE, SCHEMA_FILE, TRAIN_FILE
from retrainer.programs.dataset.column_roles import Options, assign_roles
from retrainer.programs.dataset.read_options import Reading
from retrainer.programs.prepare.pipeline import prepare
from retrainer.programs.prepare.scoring_rows import clean_rows
from retrainer.programs.reader.table import column_names
from retrainer.programs.serving.handler import handle_request


class Prepared:
    def __init__(self, source, target="y", key=None, reading=None):
        self.reading = reading = reading or Reading()
        (folder := source.with_name("prepared")).mkdir()
        options = Options(target, key, (), (), (), 0.3, keep_key=True, hashed_before=(), detect_key=False)
        prepare(source, folder, reading, assign_roles(column_names(source, reading), options), 0.3)
        self.folder, self.target = folder, target
        self.train, self.holdout, self.schema_file = (
            folder / each for each in (TRAIN_FILE, HOLDOUT_FILE, SCHEMA_FILE)
        )
        self.schema = json.loads(self.schema_file.read_text())

    def by_the_gate(self, scorer):
        return scorer.table(scorer.read(self.holdout))

    def by_predict(self, scorer, file):
        """The table, and the notes."""
        notes = clean_rows(file, rows := self.folder / "rows.csv", self.reading, self.target, self.schema)
        return scorer.table(scorer.read(rows)), notes


def by_the_endpoint(scorer, records):
    """`records` is JSON."""
    body = f'{{"dataframe_records": {records}, "params": {{"probabilities": true}}}}'
    status, content = handle_request(scorer, body.encode(), "application/json")
    assert status == 200, content
    return pd.DataFrame(json.loads(content)["predictions"])
