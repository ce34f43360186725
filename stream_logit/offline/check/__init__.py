"""How a sample would be read, and the settings that would read it better."""
