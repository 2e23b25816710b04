import uuid
from contextlib import closing

import pytest

from tests.command_line import CommandLine
from tests.secure.servers import run_secure_servers
from tests.venues.fake_kalshi import FakeKalshi


@pytest.fixture(scope="session")
def secure_variables(shared_servers, tmp_path_factory):
    """The PROBBOT_* variables that connect to the secured Kafka and Redis."""
    variables = shared_servers.get_address(run_secure_servers)
    # A new broker's first login is slow, and could exceed a test's shorter timeout.
    result = CommandLine(tmp_path_factory.mktemp("login"), variables).invoke("dead-letters")
    assert result.returncode == 0, result.stderr
    return variables


@pytest.fixture
def cli(secure_variables, tmp_path):
    """The command line on the secured servers, in a fresh namespace."""
    variables = secure_variables | {"PROBBOT_NAMESPACE": f"secure-{uuid.uuid4().hex[:12]}"}
    with closing(CommandLine(tmp_path, variables)) as command_line:
        yield command_line


@pytest.fixture
def fake_venue():
    with closing((fake := FakeKalshi()).server):
        yield fake
