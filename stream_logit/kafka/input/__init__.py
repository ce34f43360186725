"""The topic that is learned from."""
