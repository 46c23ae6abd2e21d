"""What several commands share: connecting, options, reading manifests, and printing."""
