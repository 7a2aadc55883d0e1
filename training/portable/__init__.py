"""The code that each saved model carries a copy of. It imports nothing from outside this folder.

Runs on Python 3.10. The scoring code uses `cells`, `dates`, `markers` and `numerals`, so those run on 3.8.
"""
