import pytest

import brandchoice as bc


def pytest_addoption(parser):
    parser.addoption(
        "--thorough", action="store_true", help="run the random and Monte Carlo checks at their full size"
    )
    parser.addoption("--rewrite-docs", action="store_true", help="replace the output shown in the manual")


def pytest_runtest_setup(item):
    if item.get_closest_marker("thorough") and not item.config.getoption("--thorough"):
        pytest.skip("only with --thorough")


@pytest.fixture(scope="session")
def thorough(request):
    return request.config.getoption("--thorough")


@pytest.fixture(scope="session")
def cracker():
    return bc.read("example:cracker")


@pytest.fixture(scope="session")
def catsup():
    return bc.read("example:catsup")


@pytest.fixture(scope="session")
def cracker_fit(cracker):
    return bc.fit(cracker, "price + feat + disp + loyalty()")


@pytest.fixture(scope="session")
def trips():
    return bc.simulate("pantry", households=150, weeks=30, brands=3, marketing={"price": -1.4, "disp": 0.4})


@pytest.fixture(scope="session")
def demand(trips):
    return bc.fit_demand(trips, "price + disp + loyalty()", model=None)


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    settings = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "threads_per_worker": 1,
        "silence_logs": 50,
    }
    with LocalCluster(n_workers=2, **settings) as local, Client(local, set_as_default=False) as connection:
        yield connection
