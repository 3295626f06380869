"""A folder for `PYTHONPATH`, so that each Python that a script starts finds `sitecustomize` here."""
