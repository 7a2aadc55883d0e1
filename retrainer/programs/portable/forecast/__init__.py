"""A model of many series. `forecaster` is what is saved, and the rest is what that is made of."""
