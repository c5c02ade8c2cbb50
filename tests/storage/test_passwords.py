"""Every address here is refused before a connection is made, or names the test server."""

import pickle

import pytest
from click.testing import CliRunner
from sqlalchemy import make_url

from structsearch import InputError
from structsearch.api import studies as api
from structsearch.cli import main
from structsearch.credentials import is_connection_string, redact_passwords
from structsearch.storage import connection
from structsearch.storage.address import parse_storage
from structsearch.storage.connection import Database
from studies.benchmarks.kills import make_table
from tests.small_studies import SMALL_SEARCH_OPTIONS, make_cli_arguments, run_small_search

PASSWORD = "s3cr3t"
MALFORMED_ADDRESSES = [
    f"host=127.0.0.1 user=me password={PASSWORD}",
    f"dbname=a password = '{PASSWORD} x'",
    f"Server=127.0.0.1;Pwd={PASSWORD}",
    f"me:{PASSWORD}@127.0.0.1/db",
    f"me:{PASSWORD}@localhost",
    f"postgresql:/me:{PASSWORD}@127.0.0.1/db",
    f"postgresql//me:{PASSWORD}@127.0.0.1/db",
    f"mysql://me:{PASSWORD}@127.0.0.1/db",
    f"postgresql://me:{PASSWORD}/db",
    f"postgresql://me:a@{PASSWORD}?b@127.0.0.1/db",
    f"postgresql://127.0.0.1:1/db?password=a@{PASSWORD}",
    f"postgresql://me@127.0.0.1/db password={PASSWORD}",
    f"postgresql://me@127.0.0.1/db;password={PASSWORD}",
    f"jdbc:postgresql://127.0.0.1/db?password={PASSWORD}",
]


@pytest.mark.parametrize("address", MALFORMED_ADDRESSES)
def test_a_malformed_address_is_rejected_without_its_password(address, tmp_path, monkeypatch):
    with pytest.raises(InputError):
        parse_storage(address)
    monkeypatch.chdir(tmp_path)
    make_table(0).to_csv("table.csv", index=False)
    (tmp_path / "study.toml").write_text(f'data = "table.csv"\nstorage = "{address}"')
    for arguments, environment in (
        (["run", "table.csv", *make_cli_arguments(), "--storage", address], {}),
        (["run", "study.toml", *make_cli_arguments()], {}),
        (["list"], {"STRUCTSEARCH_STORAGE": address}),
    ):
        result = CliRunner().invoke(main, arguments, env=environment)
        assert result.exit_code == 2 and "--storage" in result.output and PASSWORD not in result.output
    assert {path.name for path in tmp_path.iterdir()} == {"table.csv", "study.toml"}


@pytest.mark.parametrize("path", ["a.db", r"C:\Users\a@b\c.db", "/home/a@b/12:30.db", "user=a/b.db", "user=a.db"])
def test_an_ordinary_file_name_is_not_taken_for_an_address(path):
    assert not is_connection_string(path) and redact_passwords(path) == path


@pytest.mark.parametrize(
    "text",
    ["no postgresql:/u:{}@h/db.", "(u2:{}@h)", "x password='a {}' y", "tcp://u:a@{}@h:1", "h/db?password={}"],
)
def test_a_password_in_any_message_is_masked(text):
    assert PASSWORD not in redact_passwords(text.format(PASSWORD))


def test_labels_and_driver_messages_omit_secret_query_parameters():
    database = Database(f"postgresql://me@127.0.0.1/db?sslpassword={PASSWORD}&PassWord={PASSWORD}&port=1")
    assert database.label == "postgresql://me@127.0.0.1/db?port=1"
    assert database.describe_error(ValueError(f'invalid value "{PASSWORD}"')) == 'invalid value "***"'


def test_a_dask_address_with_credentials_is_rejected_unquoted():
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="no user name") as raised:
        run_small_search(dask=f"tcp://me:{PASSWORD}@127.0.0.1:1")
    assert PASSWORD not in str(raised.value)


def test_a_pickled_study_holds_no_password_and_still_opens(server, monkeypatch):
    url = make_url(server)
    url = url.set(password=url.password or PASSWORD)
    address = url.render_as_string(hide_password=False)
    pickled = pickle.dumps(api.create_study(make_table(0), storage=address, **SMALL_SEARCH_OPTIONS))
    assert url.password.encode() not in pickled and pickle.loads(pickled).state == "stopped"
    monkeypatch.setattr(connection, "_pickled_urls", {})
    monkeypatch.setenv("STRUCTSEARCH_STORAGE", address)
    assert pickle.loads(pickled).database.get_engine_arguments()[1]["connect_args"]["password"] == url.password


def test_a_pickled_database_keeps_an_unusual_file_name(tmp_path):
    database = Database(tmp_path / "a b%20?#{c}é.db")
    assert pickle.loads(pickle.dumps(database)).path == database.path
