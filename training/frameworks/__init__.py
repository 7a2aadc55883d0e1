"""One module for each trainer, under its name. Only a job imports them, since they load the frameworks.

Runs on Python 3.10.
"""
