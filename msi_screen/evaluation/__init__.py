"""`evaluate`: from any table of scores and labels to a validation report."""
