"""Turns each kind of file into rows of text."""
