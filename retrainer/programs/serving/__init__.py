"""What runs in an endpoint's deployment, on either workspace.

Runs on Python 3.8, which a model's own environment may have.
"""
