"""What every self-contained HTML page shares: templates, wording of numbers, and charts."""
