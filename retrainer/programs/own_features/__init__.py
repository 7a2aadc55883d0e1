"""The user's feature function, as the jobs that check it and train on it use it. Runs on Python 3.10."""
