"""`retrainer serve`. `service.py` puts it together."""
