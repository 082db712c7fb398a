# The last stage of the shipped segmenter: longer than the third, at a lower rate.
start_from: third/segmenter
epochs: 64
crop_px: 192
crops_per_step: 4
learning_rate: 0.0015
start_share: 0.2
background_bias: -1
marker_bias: 0.3
seed: 5
device: cpu
precision: float32
