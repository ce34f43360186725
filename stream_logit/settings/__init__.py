"""Every setting, once, and where settings come from."""
