"""Finds the header, the data and the footer among a table's rows."""
