# The recipe of the shipped segmenter, whose sheet recipes/segmenter.py writes.
# Everything else is at its default; docs/segmenter.md lists the settings.
device: cpu
precision: float32
