# `train ngs` as in Ziegler et al.: the 200X network with mean pooling. Adam, its learning rate
# and decay, one case a step and 60 epochs are the paper's, and the defaults.
# For 100X, 300X or 400X, set `reads` to 50, 150 or 200.
architecture:
  pooling: mean
