from contextlib import closing

import pytest

from tests.format.namespace import Namespace

pytest.register_assert_rewrite("tests.format.comparison", "tests.format.worker_state")


@pytest.fixture
def namespace(config, kafka, redis_url):
    """The namespace that the `cli` fixture uses."""
    with closing(Namespace(config.namespace, kafka, redis_url)) as namespace:
        yield namespace
