"""From rules to a plan: the order of the loops, the layout of storage, and a method for each block."""
