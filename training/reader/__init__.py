"""Reads a table as people saved it, in bounded memory. `table.open_table` is the way in.

parts -> archives -> delimited | workbooks | json_records | parquet -> heading, body -> survey -> columns

Runs on Python 3.11, as retrainer does.
"""
