"""What the commands do to a deployment."""
