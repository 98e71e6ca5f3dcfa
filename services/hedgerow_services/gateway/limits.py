"""What one replica of the gateway takes on. Rate and time-out are in the configuration."""

BODY_BYTES = 8 << 20
SMALL_BODY_BYTES = 64 << 10
EVENTS = 50_000
AWAITED_EVENTS = 5_000
AWAITED_WIDE_ASKS = 64
HEADER_SECONDS = 20
"""For a request's headers to arrive, from the connection's start or its last reply."""
BODY_SECONDS = 30
BYTES_AT_ONCE = 64 << 20
REQUESTS_AT_ONCE = 1_000
STATE_BYTES = 64 << 20
STATE_SECONDS = 120
"""For a state file to arrive, and for a service to load or copy one."""
COMMANDS_AT_ONCE = 4
FOLLOWERS = 100
FOLLOWER_BACKLOG_BYTES = 8 << 20
