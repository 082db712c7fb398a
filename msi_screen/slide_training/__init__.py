"""Trains, validates and calibrates slide models from case sheets and run folders."""
