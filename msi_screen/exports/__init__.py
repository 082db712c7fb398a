"""A run's results for people and other systems: case reports, QuPath and FHIR."""
