"""What every bundled trainer does around its framework. Runs on Python 3.10."""
