import pytest

from tests.cluster.fleet import Fleet


@pytest.fixture
def fleet(project):
    return Fleet(project)
