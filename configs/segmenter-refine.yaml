# The second stage of the shipped segmenter. It starts from the bundle that configs/segmenter.yaml
# gives, and practises where that one errs on the training images.
start_from: first/segmenter
epochs: 15
learning_rate: 0.001
seed: 1
device: cpu
precision: float32
