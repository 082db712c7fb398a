# End to end on a few hundred patients' tiles, within half an hour of one CPU core.
# The heads first learn on the frozen encoder; then all of it learns, slowly.
# docs/training.md compares it with stopping after the first stage.
preprocessing:
  tile_px: 224
  mpp: 1.142857  # 256 µm in 224 px
  min_tissue: 0.5
  mean: [123.675, 116.28, 103.53]  # ImageNet's
  std: [58.395, 57.12, 57.375]
macenko: true
bag: {size: 10}
architecture:
  members: 3
  pooled_layers: [layer3.0, layer3.1]
  attention_width: 32
  dropout: 0.0
weights: starter
views: 2
jitter: {brightness: 0.15, contrast: 0.25}
training_bag: 4
tile_loss: 4
adjust_for: site
head_first:
  epochs: 60
  batch: 16
  learning_rate: 0.006
  weight_decay: 0.015
  schedule: cosine
  patience: null
loop:
  epochs: 5
  batch: 8
  learning_rate: 2.0e-5
  schedule: cosine
  patience: null
exclude: {min_gleason: null}
split:
  holdout: {share: 0}
  group_by: site
