"""What a retrain costs beside its fits, against the usual ways of building one. See docs/benchmarks.md."""
