"""The same learner and models without a broker: on files, and from Python."""
