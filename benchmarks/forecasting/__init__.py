"""Forecasts of the public panels: scores and CPU time beside AutoGluon, a replay, and growth."""
