"""A small client of the Kubernetes API, on Trio: credentials, requests, and list and watch."""
