"""The way of a record, from its source to a checkpoint. No I/O."""
