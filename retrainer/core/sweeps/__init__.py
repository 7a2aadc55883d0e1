"""What a sweep tries, and when it stops a trial."""
