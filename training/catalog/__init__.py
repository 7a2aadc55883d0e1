"""The tables of trainers, inputs and metrics. Light to import. Runs on Python 3.10."""
