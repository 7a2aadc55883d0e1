"""What every other part uses: errors, events, hashes and safe writes."""
