"""What every job shares. Runs on Python 3.8, which a model's own environment may have."""
