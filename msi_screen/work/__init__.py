"""Units of work, and the processes and clusters that run them."""
