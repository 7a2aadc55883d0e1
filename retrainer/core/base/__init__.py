"""What every other part uses: events, hashes and safe writes."""
