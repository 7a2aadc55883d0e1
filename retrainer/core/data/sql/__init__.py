"""Data that is the result of a query."""
