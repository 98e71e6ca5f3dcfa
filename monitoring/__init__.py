"""Grafana's dashboards. `python -m monitoring` writes them to monitoring/dashboards."""
