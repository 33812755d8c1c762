import gc
import os
import shutil

import hypothesis
import pytest

from a3c.runtime import spare_optional_imports, start_tensorflow
from launcher.cluster.fork_server import ForkServer
from tests.fork_server import SharedForkServer

spare_optional_imports()
start_tensorflow(threads=1)

hypothesis.settings.register_profile(
    "steady",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("steady")


def pytest_collection_finish():
    gc.freeze()  # the libraries' objects, which every full collection would otherwise walk


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def with_the_same_initial_weights():
    import keras

    keras.utils.set_random_seed(0)  # whichever tests this process has run before


@pytest.fixture(scope="session")
def fork_servers():
    started = []
    yield started
    for server in started:
        ForkServer.close(server)


@pytest.fixture(autouse=True)
def with_a_shared_fork_server(request, fork_servers, monkeypatch):
    def shared(*, uses_gpus, idle_limit_secs):
        if uses_gpus or request.node.get_closest_marker("own_fork_server"):
            return ForkServer(uses_gpus=uses_gpus, idle_limit_secs=idle_limit_secs)
        if not (fork_servers and fork_servers[-1].is_usable()):
            fork_servers.append(SharedForkServer(uses_gpus=False, idle_limit_secs=idle_limit_secs))
        return fork_servers[-1]

    monkeypatch.setattr("launcher.cluster.local_host.ForkServer", shared)


@pytest.fixture(scope="session")
def running_broker(tmp_path_factory):
    from tests.brokers import Broker

    with Broker(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


@pytest.fixture
def broker(running_broker, monkeypatch):
    from tests.brokers import LOGIN

    for name, value in LOGIN.items():
        monkeypatch.setenv(name, value)
    return running_broker


@pytest.fixture(params=["zeromq", pytest.param("rabbitmq", marks=pytest.mark.slow)])
def transport(request):
    """As keys of the `actors` section."""
    if request.param == "zeromq":
        return {"transport": "zeromq"}
    return {"transport": "rabbitmq", "address": request.getfixturevalue("broker").address}


@pytest.fixture
def browser(tmp_path):
    from selenium import webdriver

    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver on the path")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "disable-gpu", "disable-background-networking", "disable-component-update"]
    flags += [f"user-data-dir={tmp_path}/profile", *["no-sandbox"] * (os.geteuid() == 0)]
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened
