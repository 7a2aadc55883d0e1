"""How a spec's data is listed, pinned, copied and prepared."""
