"""One module for each of the spec's larger sections."""
