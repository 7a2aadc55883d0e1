"""What preparing and fitting must agree on: columns, target and split. Runs on Python 3.10."""
