"""Seeded, simulated panels and reads. They show behaviour, never clinical accuracy."""
