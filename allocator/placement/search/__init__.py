"""The node search: static filters, then scores kept by load, then the plugins that read the whole cluster."""
