"""`python -m msi_screen`, which is also how `torchrun -m msi_screen` starts training."""

from msi_screen.cli.main import main

main()
