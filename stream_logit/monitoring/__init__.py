"""What an operator sees: counts, recent quality, warnings and history."""
