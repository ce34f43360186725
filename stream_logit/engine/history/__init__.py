"""Going back: the kept versions, and what rollback, pin and unpin do to a state."""
