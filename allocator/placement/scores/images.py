"""kube-scheduler's ImageLocality: nodes that have a pod's images already."""

from collections.abc import Hashable

import numpy as np

from apportion.allocator.placement.scores.kept import KeptColumns
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Floats, Rows

_LEAST_BYTES = 23 * 2**20
_MOST_BYTES_PER_IMAGE = 1000 * 2**20


class ImageLocality(KeptColumns):
    name = "images"

    def key(self, pod: Shape) -> Hashable | None:
        images = pod.spec.images
        return (images and self.nodes.with_images and self.column(pod, images).any()) or None

    def neutral(self, pod: Shape) -> float | None:
        return 0 if pod.spec.images else None

    def score(self, pod: Shape, rows: Rows) -> Floats:
        points: Floats = self.column(pod, pod.spec.images)[rows]
        return points

    def measure(self, pod: Shape) -> Floats:
        most, worth = _MOST_BYTES_PER_IMAGE * len(pod.spec.images), np.zeros(len(self.nodes.by_row))
        for image in pod.spec.images:
            tagged = image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
            if sizes := self.nodes.labels.with_image(tagged):
                # The first node's size, times the share that have it, so that a rare image draws no crowd.
                rows = np.fromiter(sizes, np.intp, len(sizes))
                worth[rows] += int(sizes[int(rows.min())] * (len(rows) / len(self.nodes.rows)))
        worth = worth.clip(_LEAST_BYTES, most) - _LEAST_BYTES
        points: Floats = np.floor(worth * 100 / (most - _LEAST_BYTES))
        return points
