import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="module")
def client():
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "threads_per_worker": 1,
        "silence_logs": 50,
    }
    with LocalCluster(n_workers=2, **settings) as local, Client(local, set_as_default=False) as connection:
        yield connection
