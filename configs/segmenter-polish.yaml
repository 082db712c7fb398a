# The third stage of the shipped segmenter. Larger crops show both edges of a wide, faint stroke.
start_from: second/segmenter
epochs: 42
crop_px: 192
crops_per_step: 4
learning_rate: 0.002
seed: 3
device: cpu
precision: float32
