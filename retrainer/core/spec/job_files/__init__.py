"""Azure ML's command and sweep files."""
