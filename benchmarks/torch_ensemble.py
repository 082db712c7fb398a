"""The plain way to score a slide with an ensemble: tiles read once, members in float32 torch."""

import sys
from pathlib import Path

from msi_core.bundle import NetworkFiles, open_bundle
from msi_core.runtime import Compute
from msi_core.torch_network import TorchNetwork
from wsi_msi.examination import Examiner
from wsi_msi.model import SlideModel
from wsi_msi.network import build_network
from wsi_msi.sampling import TileWork, central_crop
from wsi_msi.segmenter.segment import Segmenter
from wsi_msi.settings import SlideHints

if __name__ == "__main__":
    slide_path, folder = map(Path, sys.argv[1:])
    model = open_bundle(folder).spec(SlideModel)
    network = TorchNetwork(build_network(model), NetworkFiles.of(folder).weights, "cpu", half=False)
    segmenter = Segmenter(open_bundle("segmenter"), Compute(device="cpu"))
    examiner = Examiner(model.preprocessing, model.bag, segmenter)
    work = TileWork(lambda tiles: network(central_crop(tiles, model.preprocessing)), batch_size=32)
    with examiner.open(slide_path, SlideHints()) as slide:
        print(examiner.examine(slide, work).result.tiles)
