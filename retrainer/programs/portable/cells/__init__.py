"""How a cell is read: by the reader, the gate, `predict`, endpoints, monitoring and a saved model alike.

Start with `ColumnReading` in `reading.py`. The reader fits one to each column of the training data, and
`schema.py` stores them with the data and the model. Runs on Python 3.8.
"""
