"""The bounds of the ensemble that ends `sweep: auto`, and the metrics by which its job describes it."""

MOST_MEMBERS = 8
# For the members together: CPU time for one row, and size.
MOST_MILLISECONDS, MOST_MEGABYTES = 100, 300

# The first is followed by the trial's place among those that the job was given.
WEIGHT, MILLISECONDS, MEGABYTES = "weight_", "row_milliseconds", "model_megabytes"
