# The last stage of the shipped segmenter: longer than the third, at a lower rate.
start_from: third/segmenter
epochs: 64
crop_px: 192
crops_per_step: 4
learning_rate: 0.0015
seed: 5
device: cpu
precision: float32
