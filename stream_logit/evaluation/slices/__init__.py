"""The model's quality on each *slice*: the records that share one value of a field."""
