"""`stream-logit score`: from a topic of records to a topic of their probabilities."""
