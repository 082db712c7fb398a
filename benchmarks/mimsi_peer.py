"""Starts MiMSI 0.4.1's `analyze`, in its own environment, on libraries newer than it knew.

Usage: python mimsi_peer.py TUMOR NORMAL LOCI OUT
"""

import functools
import importlib.metadata
import sys
import types

import numpy
import torch

numpy.load = functools.partial(numpy.load, allow_pickle=True)  # it reloads its own pickles
torch.Tensor.view = torch.Tensor.reshape
# Imported, but not used by `analyze`. An empty stand-in spares a second build of torch.
sys.modules["torchvision"] = types.SimpleNamespace(transforms=None, datasets=None)

if __name__ == "__main__":
    tumor, normal, loci, out = sys.argv[1:]
    package = importlib.metadata.distribution("mimsi")
    checkpoint = package.locate_file("model/mi_msi_v0_4_0_200x_attn.model")
    sys.argv = ["analyze", "--tumor-bam", tumor, "--normal-bam", normal, "--case-id", "pair"]
    sys.argv += ["--microsatellites-list", loci, "--save-location", out]
    sys.argv += ["--model", str(checkpoint), "--use-attention", "--no-cuda", "--save"]
    package.entry_points["analyze"].load()()
