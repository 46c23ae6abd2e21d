"""The commands that start a cluster's parts."""
