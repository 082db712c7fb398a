# For a CPU. The encoder is frozen and cut short, so each tile is encoded once and only the
# attention heads learn. At 1 µm/px, 400 tiles cover as much tissue as 1,600 of the paper's.
preprocessing:
  tile_px: 224
  mpp: 1.0
  # A frozen encoder wants its input as it was pretrained, so these are ImageNet's.
  mean: [123.675, 116.28, 103.53]
  std: [58.395, 57.12, 57.375]
macenko: true
bag: {size: 400}
architecture:
  pooled_layers: [layer3.0, layer3.1]
  frozen: all
  attention_width: 32
training_bag: 100
loop:
  epochs: 30
  batch: 16
  learning_rate: 0.002
  weight_decay: 0.02
  schedule: cosine
  patience: null
