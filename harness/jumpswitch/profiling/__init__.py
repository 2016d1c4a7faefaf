"""The model's profile of a cell: its costs by stack, function and instruction."""
