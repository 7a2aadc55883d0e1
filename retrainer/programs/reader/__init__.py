"""Reads a table as people saved it, in bounded memory. `table.open_table` is the way in.

A file goes through `file_formats`, which gives rows of text, then `layout`, which finds the header and the
data among them, and then `column_types`. Runs on Python 3.11, as retrainer does.
"""
