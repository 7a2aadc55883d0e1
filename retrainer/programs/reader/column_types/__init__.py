"""Infers each column's type, and gives its cells one spelling."""
