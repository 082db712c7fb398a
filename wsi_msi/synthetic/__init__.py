"""Generated prostate slides whose truth is known, for the demo, tests and self-checks."""
