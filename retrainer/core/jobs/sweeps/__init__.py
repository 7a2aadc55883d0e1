"""What sweeps share on every workspace."""
