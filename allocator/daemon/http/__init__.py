"""HTTP: Mesos' APIs, the dashboard, metrics and pods. Every route speaks to the actor through a session."""

from apportion.allocator.daemon.http.app import http_handler as http_handler
