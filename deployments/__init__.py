"""Ways to run the flows, and example specs."""
