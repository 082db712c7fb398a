# A small network that learns simulated reads in under a minute on a CPU. For trying `train ngs`.
architecture:
  reads: 50
  stem: 8
  trunk: 8
  hidden: [8, 8, 8]
  dense: 32
  embedding: 32
loci_per_step: 16
folds: 3
slim: false
loop:
  epochs: 15
  learning_rate: 0.0005
