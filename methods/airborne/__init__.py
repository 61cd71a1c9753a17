"""A small graph network that classifies any airborne survey. NumPy runs it; only its training needs torch."""
