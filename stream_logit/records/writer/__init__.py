"""The compiled writer of features, which the decoders of every format hand their values to."""
