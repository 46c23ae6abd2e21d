"""Pods: their queues, and their life from submission to ending."""
