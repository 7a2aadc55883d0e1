"""The files of a prepared dataset, and of scoring."""

TRAIN_FILE = "train.csv"
HOLDOUT_FILE = "holdout.csv"
# With split.time: the rows of both, with the columns of the training part.
REFIT_FILE = "refit.csv"
LABELS_FILE = "labels.json"
# For each held-out row, three little-endian doubles: its group, a hash of its features, and its time.
MARKS_FILE = "marks.bin"
# With a holdout file: the group of each training row, as one such double.
TRAINED_FILE = "trained.bin"
# With data.weight: each held-out row's weight, as one such double.
WEIGHTS_FILE = "weights.bin"
# For a forecast: the rows with no target, with the columns of the training part.
FUTURE_FILE = "future.csv"
# With pictures: the path that each had in the data, by its stored name.
PATHS_FILE = "paths.json"
SCHEMA_FILE = "schema.json"
SUMMARY_FILE = "summary.json"
# In a trial's outputs: its out-of-fold predictions.
ANSWERS_FOLDER = "answers"
# Beside the bundled code: the user's feature function, with the modules that it imports.
FEATURES_FOLDER = "retrainer_features"
# Also beside it: a folder for each pretrained model that is not from the hub, named by its revision.
PRETRAINED_FOLDER = "retrainer_pretrained"
# In a model that has prepare steps: their code, what runs them, and the model that takes their rows.
STEPS_FOLDER, MANIFEST_FILE, MODEL_FOLDER = "prepare", "prepare_steps.json", "model"
# Beside a model that scores a file: how its data was read, and the file as plain CSV.
READING_FILE = "reading.json"
ROWS_FILE = "rows.csv"
# Beside that file: the pictures that it names.
IMAGES_FOLDER = "images"
# Also beside it: what its training data looked like, and with `monitor` what to log.
BASELINE_FILE = "baseline.json"
LOGGING_FILE = "logging.json"
# Beside a model's predictions of the holdout: its threshold, if it has one.
THRESHOLD_FILE = "threshold.json"
# Also beside them: the class of each of its codes or columns, if the model does not name its classes.
CLASSES_FILE = "classes.json"
# Also beside them, if the split alone cannot tell: whether the model has not trained on each row.
UNSEEN_FILE = "unseen.json"
# Beside a forecast of the holdout: the series that the report plots.
SERIES_FILE = "series.json"
# Also beside it, and among the parts of a released model's data: the rows by which a rollout checks it.
SAMPLE_FILE = "sample.json"
# Beside its predictions of a file: the columns that are to be copied to the output.
KEPT_FILE = "kept.csv"
