# The recipe of Hu et al., which `train slide` follows when it is given no --config:
# five ResNet18 members trained end to end, on bags of 200 tiles of 256 px at 0.5 µm/px.
# It needs a GPU. Every setting is at its default; docs/recipes.md lists them.
#
# The paper validates on the cases that were sequenced last. To do the same, copy this file and add:
#
# split:
#   holdout: {column: sequenced, since: 2022-07-01}
