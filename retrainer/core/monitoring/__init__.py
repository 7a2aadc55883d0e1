"""Watches the champion in service: its inputs, its live score, and the alarms that follow from those."""
