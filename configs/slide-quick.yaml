# For trying the workflow on generated slides: small, coarse tiles through the first block of the
# starter's encoder. It downloads nothing, and it is too weak for real tissue.
preprocessing: {tile_px: 64, input_px: 64, mpp: 2.0, min_tissue: 0.5}
architecture:
  members: 3
  pooled_layers: [layer1.0]
  frozen: all
  attention_width: 16
weights: starter
loop:
  epochs: 12
  batch: 8
  learning_rate: 0.01
  weight_decay: 0.01
  schedule: cosine
  patience: null
agreement_bags: 40
