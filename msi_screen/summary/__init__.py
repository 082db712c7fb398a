"""The account of a run: where every file and case went, and how the scores compare."""
