import os
import secrets

import pytest
from sqlalchemy import create_engine, make_url


@pytest.fixture
def server():
    """The address of a new database on the server that STRUCTSEARCH_TEST_POSTGRES names."""
    if not os.environ.get("STRUCTSEARCH_TEST_POSTGRES"):
        pytest.skip("STRUCTSEARCH_TEST_POSTGRES names no server")
    url = make_url(os.environ["STRUCTSEARCH_TEST_POSTGRES"])
    name = f"structsearch_{secrets.token_hex(4)}"
    engine = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield url.set(drivername="postgresql", database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@pytest.fixture
def file(tmp_path):
    return str(tmp_path / "studies.db")


@pytest.fixture(params=["file", "server"])
def storage(request):
    return request.getfixturevalue(request.param)
