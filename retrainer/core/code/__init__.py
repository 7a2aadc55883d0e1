"""The code and the packages that a job is given, and those that a model carries."""
