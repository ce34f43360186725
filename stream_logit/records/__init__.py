"""Messages in, a batch of features out."""
