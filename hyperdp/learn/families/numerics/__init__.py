"""The numerical methods that families share."""
