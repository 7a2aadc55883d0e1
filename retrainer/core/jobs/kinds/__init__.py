"""One file for each kind of job: its request, and what must hold of its result."""
