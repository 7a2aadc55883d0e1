"""Files, folders, retries and variables on this machine."""
