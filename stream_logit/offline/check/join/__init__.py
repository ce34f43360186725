"""`check` on events and the labels that follow them."""
