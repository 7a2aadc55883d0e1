"""Which trials a local sweep runs: those that it samples, and those that it takes over."""
