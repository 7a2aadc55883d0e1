"""The files of a prepared dataset."""

TRAIN_FILE = "train.csv"
HOLDOUT_FILE = "holdout.csv"
LABELS_FILE = "labels.json"
# For each held-out row, three little-endian doubles: its group, a hash of its features, and its time.
MARKS_FILE = "marks.bin"
# With a holdout file: the group of each training row, as one such double.
TRAINED_FILE = "trained.bin"
SCHEMA_FILE = "schema.json"
SUMMARY_FILE = "summary.json"
