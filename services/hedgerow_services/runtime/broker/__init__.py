"""Speaking to Kafka."""
