"""How work becomes a job that is paid for once: requests, fingerprints, attempts and polling."""
