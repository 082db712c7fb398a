"""Trains a slide model from bags of tiles."""
