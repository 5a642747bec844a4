"""Reads the files that senders deliver, and turns their rows into typed Arrow batches."""
