"""The step, the scaler and the lanes: arrays in, arrays out, no I/O."""
