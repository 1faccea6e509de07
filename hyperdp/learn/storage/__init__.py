"""The files of estimators and of checkpoints."""
