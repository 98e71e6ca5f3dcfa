"""The generator of the JSON files beside it."""
