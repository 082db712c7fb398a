"""What both assays need. It knows neither slides nor reads."""
