"""Whole commands, timed beside their peers. Run them on a quiet machine with `make bench`."""
