"""What a run is asked to do: its cases, its models, and the key of every result that it needs."""
