"""The tracer behind `from_torch`. Start at `tracer.py`."""
