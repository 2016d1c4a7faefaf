import pytest
from hypothesis import settings

lazy from fakes.synthetic import Synthetic

settings.register_profile("lab", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("lab")

# With a cold cache, a test may download sources, or build kernels while another test does too.
TIMEOUT_SECONDS_BY_MARKER = {"guest": 4 * 3600, "integration": 1800}


def pytest_collection_modifyitems(items):
    for item in items:
        for marker, seconds in TIMEOUT_SECONDS_BY_MARKER.items():
            if item.get_closest_marker(marker):
                item.add_marker(pytest.mark.timeout(seconds))


@pytest.fixture
def lab(tmp_path, monkeypatch, capsys):
    from fakes.lab import Lab

    return Lab(tmp_path, monkeypatch, capsys)


@pytest.fixture(scope="session")
def synthetic():
    return Synthetic()


@pytest.fixture(scope="session")
def paper_run(synthetic, tmp_path_factory):
    directory = tmp_path_factory.mktemp("paper, invented")
    return synthetic.save(directory, synthetic.paper(), experiment="paper")
