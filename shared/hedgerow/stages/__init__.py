"""The stages that turn events into forecasts, embedded or inside a service."""
