"""What one replica of the gateway takes on. Rate and time-out are in the configuration."""

BODY_BYTES = 8 << 20
EVENTS = 50_000
BODY_SECONDS = 30
BYTES_AT_ONCE = 64 << 20
REQUESTS_AT_ONCE = 1_000
FOLLOWERS = 100
FOLLOWER_BACKLOG_BYTES = 8 << 20
