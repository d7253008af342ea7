"""The worker's HTTP interface: the API, the probes, metrics and the dashboard."""
