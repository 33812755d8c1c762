import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from launcher import InputError
from launcher.protocol.secret import VARIABLE, key_for

FILE = Path(".a3c-lab/secret")


@pytest.fixture(autouse=True)
def in_a_new_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv(VARIABLE, raising=False)


def test_hosts_that_share_a_home_make_one_secret_which_others_can_be_given(monkeypatch):
    with ThreadPoolExecutor(8) as pool:
        [key] = set(pool.map(key_for, ["hub"] * 8))
    assert key != key_for("ps 0")
    assert list(FILE.parent.iterdir()) == [FILE] and FILE.stat().st_mode & 0o077 == 0
    monkeypatch.setenv(VARIABLE, FILE.read_text().strip())
    FILE.unlink()
    assert key_for("hub") == key


def test_a_copy_that_others_can_read_is_refused_until_the_advice_is_followed():
    key = key_for("hub")
    FILE.chmod(0o644)
    FILE.parent.chmod(0o755)
    with pytest.raises(InputError, match="other users can read") as caught:
        key_for("hub")
    subprocess.run(str(caught.value).partition("Run: ")[2].split(), check=True)
    assert key_for("hub") == key


@pytest.mark.parametrize("secret", ["", "password"])
def test_a_short_secret_is_refused(monkeypatch, secret):
    monkeypatch.setenv(VARIABLE, secret)
    with pytest.raises(InputError, match="could be guessed"):
        key_for("hub")


def test_without_a_home_the_variable_is_asked_for(monkeypatch):
    monkeypatch.setenv("HOME", "/dev/null")
    with pytest.raises(InputError, match=f"set {VARIABLE}"):
        key_for("hub")
