"""Everything that needs neither Prefect nor a particular workspace."""
