# The last stage of the shipped segmenter. Larger crops show both edges of a wide, faint stroke.
start_from: second/segmenter
epochs: 12
crop_px: 160
crops_per_step: 5
learning_rate: 0.002
marker_bias: 0.55
seed: 2
device: cpu
precision: float32
