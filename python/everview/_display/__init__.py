"""How frames, progress and errors look in a terminal and in a notebook."""
