"""What only a notebook or IPython has: live outputs, `%%everview` and completion."""
