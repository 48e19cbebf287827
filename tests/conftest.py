import pytest

import brandchoice as bc


def pytest_addoption(parser):
    parser.addoption(
        "--thorough", action="store_true", help="run the random and Monte Carlo checks at their full size"
    )
    parser.addoption("--rewrite-docs", action="store_true", help="replace the output shown in the manual")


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
