"""The pods that a Deployment, a Job, a RayCluster or the like would make."""
