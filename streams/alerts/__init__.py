"""Delivery of signals and health alerts to Apprise services and webhooks."""
