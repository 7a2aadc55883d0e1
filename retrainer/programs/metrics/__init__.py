"""The table of metrics, their intervals, and a user's own. Runs on Python 3.10."""
