"""Each run's result: as JSON, as a page for people, as a summary for Prefect and as a notification."""
