"""What the tasks share inside a Prefect run: retries, resuming, cancelling and notifications."""
