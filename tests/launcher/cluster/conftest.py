import pytest

from launcher.protocol import secret
from tests.commands import ENVIRONMENT


@pytest.fixture(autouse=True)
def with_a_secret_that_is_not_in_the_users_home(monkeypatch):
    monkeypatch.setenv(secret.VARIABLE, "the secret of the tests")
    monkeypatch.setitem(ENVIRONMENT, secret.VARIABLE, "the secret of the tests")
