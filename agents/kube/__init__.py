"""The bridge: it presents a Kubernetes cluster to the daemon, and carries out what that decides."""
