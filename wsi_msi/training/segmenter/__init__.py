"""Train and evaluate the tissue and marker segmenter."""
