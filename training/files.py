"""The files of a prepared dataset."""

TRAIN_FILE = "train.csv"
HOLDOUT_FILE = "holdout.csv"
LABELS_FILE = "labels.json"
SCHEMA_FILE = "schema.json"
SUMMARY_FILE = "summary.json"
