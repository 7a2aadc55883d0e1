"""The default model and `sweep: auto` against AutoGluon, on the same splits and with the same CPU time."""
