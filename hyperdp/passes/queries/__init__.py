"""Each query for a whole batch: what the public passes and the models both call."""
