"""Choosing victims as kube-scheduler does. `single` serves one pod, and `gang` several."""
