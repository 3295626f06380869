"""`compile`: a function as one program, and for a pure one, doing again what it did without its Python."""
