"""The code that each saved model carries a copy of. It imports nothing from outside this folder.

Runs on Python 3.10.
"""
