"""Reads content as the product does, for tests to compare."""

from retrainer.programs.dataset.read_options import Reading
from retrainer.programs.reader.table import open_table


class Read:
    def __init__(self, path, content=None, **settings):
        if content is not None:
            path = path / "t.csv"
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_table(path, Reading(**settings)) as table:
            self.cells = table.frame().to_dict("list")
        self.columns, self.notes = table.columns, "\n".join(table.notes)
        self.types = {name: column.type for name, column in table.columns.items()}
