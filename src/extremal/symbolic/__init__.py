"""The calculus of variations in SymPy. Nothing here imports torch."""
