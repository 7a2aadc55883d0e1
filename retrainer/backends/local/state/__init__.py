"""The state folder: its paths, its locks and its garbage collection."""
