"""Whether a challenger replaces the champion. It starts no job."""
