"""Self-contained HTML pages about a replay, or about what quotes imply."""
