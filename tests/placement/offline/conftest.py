from functools import partial

import pytest

from support.manifests import place_in


@pytest.fixture
def place(tmp_path):
    return partial(place_in, tmp_path)
