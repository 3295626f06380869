"""The steps of neural networks that are each worth one primitive."""
