"""What a backend must supply, and where state is kept."""
