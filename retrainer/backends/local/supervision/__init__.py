"""The detached process that runs a job, from its launch to its outputs."""
