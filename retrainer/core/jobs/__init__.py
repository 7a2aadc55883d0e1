"""How any job is named, limited, started and awaited. `table.py` lists the kinds."""
