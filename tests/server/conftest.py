import pytest
from running import Server


@pytest.fixture
def start():
    """Starts servers on free loopback ports. Each must stop with status 0, which a sanitizer would spoil."""
    servers = []

    def start_one(*arguments, **options):
        servers.append(Server(*arguments, **options))
        return servers[-1]

    yield start_one
    for server in servers:
        server.stop()


@pytest.fixture
def fast(start):
    return start("up", "llama-3.1-8b", "--workers", "2xtp1", "--speedup", "20")


@pytest.fixture
def slow(start):
    """An answer of 100,000 tokens outlasts any test."""
    return start("up", "llama-3.1-8b", "--workers", "tp1")
