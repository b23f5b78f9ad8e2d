"""Modal's GPUs: the client of `modal_app.py`."""
