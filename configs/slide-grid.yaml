# The grid search of Hu et al., for `study search`. The paper gives each range, but not its steps.
# Learning rate, weight decay and dropout make one grid; the other settings are swept one by one.
sweeps:
  - loop.learning_rate: [1.0e-7, 1.0e-6, 1.0e-5, 1.0e-4]
    loop.weight_decay: [1.0e-5, 1.0e-4, 1.0e-3, 1.0e-2]
    architecture.dropout: [0.1, 0.3, 0.5]
  - preprocessing.mpp: [0.5, 1.0, 2.0]  # 20x, 10x and 5x
  - loop.patience: [5, 10, 20]
  - loop.min_delta: [0, 0.00025, 0.0005, 0.001]
  - jitter.brightness: [0, 0.25, 0.5, 0.75]
  - jitter.contrast: [0, 0.25, 0.5, 0.75]
  - jitter.saturation: [0, 0.25, 0.5, 0.75]
  - jitter.hue: [0, 0.04, 0.1, 0.25, 0.5]
