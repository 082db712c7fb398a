"""Statistics of scores against labels. The patient, never the row, is the independent unit."""
