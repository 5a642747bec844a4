"""Implements `model/ports.py` on Cloud Storage, BigQuery, Cloud Tasks and Pub/Sub."""
