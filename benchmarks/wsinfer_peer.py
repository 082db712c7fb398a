"""Runs WSInfer's command line, in its own environment, without the download that it starts with."""

import wsinfer_zoo.client

if __name__ == "__main__":
    wsinfer_zoo.client.load_registry = lambda *_: wsinfer_zoo.client.ModelRegistry(models={})
    from wsinfer.cli.cli import cli

    cli()
