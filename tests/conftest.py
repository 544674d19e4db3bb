import os
import signal
import textwrap
from contextlib import closing
from importlib.util import find_spec

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import rightofway
from rightofway.api import locate
from rightofway.cli.main import main
from rightofway.engine.simulation import Simulation
from rightofway.policy import loader
from rightofway.store import open_store
from rightofway.store.base import Transaction
from rightofway.values.errors import how_to_install
from support import POLICIES
from support.postgres import Cluster, find_programs

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("EXAMPLES", "40")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# So that every test checks the order of locks, though SQLite has no need of them.
Transaction.orders_locks = True
# An agent whose shell runs the tests must not be taken for their caller.
_INHERITED = ("RIGHTOFWAY_", "CLAUDE_CODE_SESSION", "CLAUDE_ENV_FILE", "CODEX_")

# A shell starts a background job with SIGINT ignored, and the tests that interrupt need it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    for name in [name for name in os.environ if name.startswith(_INHERITED)]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def cluster():
    """This test process's own PostgreSQL server."""
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    if not find_spec("psycopg_pool"):
        give_up(f"The PostgreSQL tests need the driver. {how_to_install('postgres')}")
    if not find_programs():
        give_up("The PostgreSQL tests need `initdb`: install PostgreSQL, or put it on the PATH.")
    with Cluster() as running:
        yield running


@pytest.fixture(scope="session")
def _recycler(cluster):
    from support.recycling import Recycler

    with closing(Recycler(cluster)) as recycler:
        yield recycler


@pytest.fixture(params=["sqlite", "postgres"])
def backend(request):
    """A test that asks for this, through any fixture below, runs once on each back end."""
    return request.param


@pytest.fixture
def no_store(backend, tmp_path, request):
    """The location of a store that does not exist yet."""
    if backend == "postgres":
        return request.getfixturevalue("cluster").new_store()
    return str(tmp_path / "store.db")


@pytest.fixture
def store(no_store):
    """The location of an empty store."""
    open_store(no_store).close()
    return no_store


@pytest.fixture
def new_simulation(backend, request):
    """Makes a `Simulation` of a loaded policy."""
    if backend == "sqlite":
        return Simulation
    recycler = request.getfixturevalue("_recycler")
    return lambda policy, **more: Simulation(policy, recycler.take(), **more)


@pytest.fixture
def write_policy(tmp_path):
    """Writes `rightofway.yaml` from its text, or from the name of one in `cases/policies`.

    Like `init`, it makes the default store beside it, unless told not to.
    """

    def write(policy, name="rightofway.yaml", *, with_store=True):
        text = policy if "\n" in policy else (POLICIES / f"{policy}.yaml").read_text()
        path = tmp_path / name
        path.write_text(textwrap.dedent(text))
        if with_store:
            open_store(locate.usual_store(path)).close()
        return path

    return write


@pytest.fixture
def simulate(new_simulation, write_policy):
    """Opens a simulated store, whose clock `after` and `at` move."""
    opened = []

    def start(policy):
        simulation = new_simulation(loader.load(write_policy(policy, with_store=False)))
        opened.append(rightofway.RightOfWay(simulation))
        return opened[-1]

    yield start
    for row in opened:
        row.close()


@pytest.fixture
def open_row(store, write_policy):
    """Opens the real store, with the real clock."""
    opened = []

    def start(policy):
        opened.append(
            rightofway.open(write_policy(policy, with_store=False), store=store, create=True)
        )
        return opened[-1]

    yield start
    for row in opened:
        row.close()


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in this process, in the test's folder. `support.run_cli` starts a real one."""
    monkeypatch.chdir(tmp_path)

    def run(*args, input=None):
        return CliRunner().invoke(main, list(map(str, args)), input=input, catch_exceptions=False)

    return run
