"""Constituency and dependency parsers."""
