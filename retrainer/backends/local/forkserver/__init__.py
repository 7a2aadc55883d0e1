"""Imports the heavy libraries once, and forks the work that needs them. See docs/local-workspace.md."""
