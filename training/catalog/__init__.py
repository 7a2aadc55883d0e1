"""The tables of trainers, their inputs and their searches. Light to import. Runs on Python 3.10."""
