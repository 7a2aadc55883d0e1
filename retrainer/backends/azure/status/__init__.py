"""Reads a job's status, log and outputs."""
