"""What every domain runs on: events, their checks, the loop, and state."""
