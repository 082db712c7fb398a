# The recipe of the shipped starter model; models/starter/README.md gives its data and figures.
description: >-
  Trained on colorectal tumour tiles from TCGA; not validated on prostate
  or on whole slides.
preprocessing:
  tile_px: 224
  mpp: 1.142857  # 256 µm in 224 px
  min_tissue: 0.5
  # A frozen encoder wants its input as it was pretrained, so these are ImageNet's.
  mean: [123.675, 116.28, 103.53]
  std: [58.395, 57.12, 57.375]
macenko: true
architecture:
  pooled_layers: [layer3.0, layer3.1]  # the fourth stage tells less about tissue than the third
  frozen: all
  attention_width: 32
  dropout: 0.0
views: 3
jitter: {brightness: 0.15, contrast: 0.25}
training_bag: 8  # few, so that a patient's tile count says little
tile_loss: 4
adjust_for: site
loop:
  epochs: 60
  batch: 16
  learning_rate: 0.006
  weight_decay: 0.015
  schedule: cosine
  patience: null
  device: cpu
  precision: float32
exclude: {min_gleason: null}
split:
  holdout: {share: 0}
  group_by: site
agreement_bags: 255
