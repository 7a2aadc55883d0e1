"""Data and environment assets."""
