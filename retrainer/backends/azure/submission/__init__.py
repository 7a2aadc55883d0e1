"""Turns a request into an Azure ML job, and sends it."""
