"""The bridge: it presents a Kubernetes cluster to the daemon, and carries out what that decides."""

from apportion.agents.kube.api.kubeconfig import in_cluster as in_cluster, read_kubeconfig as read_kubeconfig
from apportion.agents.kube.bridge import run_bridge as run_bridge
from apportion.agents.kube.cluster import Options as Options
