from pathlib import Path

import pytest

from a3c.errors import InputError
from a3c.storage import secrets
from a3c.storage.secrets import without_secrets

SECRETS = [
    ("mirror", "sftp://me:hunter2@host:22/run", "sftp://me:***@host:22/run"),
    ("mirror", "sftp://me@corp.com:hu/nt@er2@host/run", "sftp://me@corp.com:***@host/run"),
    ("mirror", "sftp://me:hunter 2@host/run", "sftp://me:***@host/run"),
    ("mirror", "zip://a::ftp://me:hunter2@host/run", "zip://a::ftp://me:***@host/run"),
    ("feed", "redis://:hunter2@host", "redis://:***@host"),
    ("feed", "https://hunter2@host/prices", "https://***@host/prices"),
    ("feed", "https://h/p?symbol=F&apikey=hunter2&n=1", "https://h/p?symbol=F&apikey=***&n=1"),
    ("feed", "https://h/p?X-Amz-Signature=hunter2", "https://h/p?X-Amz-Signature=***"),
    ("feed", "https://h/p?t=0123456789abcdef01", "https://h/p?t=***"),
    ("command", "sim --url=https://h/p?token=hunter2", "sim --url=https://h/p?token=***"),
    ("dsn", "host=db password='hunter 2' user=me", "host=db password=*** user=me"),
    ("header", "Authorization: Bearer hunter2", "Authorization: ***"),
    ("text", "{'feed': 'https://h?key=hunter2'}", "{'feed': 'https://h?key=***'}"),
    ("dbPassword", "hunter2", "***"),
    ("X-Api-Key", "hunter2", "***"),
    ("hf_token", "hunter2", "***"),
    ("broker_key", "0123456789abcdef01", "***"),
    ("key", "123e4567-e89b-12d3-a456-426614174000", "***"),
    ("token", "hunter2", "***"),
    ("pass", "swordfish", "***"),
    ("feed", "https://h/p?token=letmein", "https://h/p?token=***"),
]


@pytest.mark.parametrize(("name", "value", "stored"), SECRETS)
def test_a_secret_is_hidden_and_the_advice_brings_it_back(name, value, stored, monkeypatch):
    hidden = without_secrets({"env": {name: [value]}})
    assert hidden == {"env": {name: [stored]}} == without_secrets(hidden)
    with pytest.raises(InputError, match=r"Set A3C_LAB_ENV_\w+=") as refusal:
        secrets.check_none_hidden(secrets.with_secrets(hidden, Path("run")))
    monkeypatch.setenv(str(refusal.value).partition("Set ")[2].partition("=")[0], value)
    assert secrets.with_secrets(hidden["env"], Path("run"), "env") == {name: [value]}


def test_ordinary_settings_are_stored_as_they_are():
    plain = {
        "urls": ["sftp://me@host:22/a@b", "abfs://box@account/run", "amqp://host?queue=mine"],
        "data": "https://host:8080/prices@2?format=csv&code=AAPL&from=2020-01-01",
        "maze": ["***", "*.*"],
        "key": "close",
        "sort_key": "observation",
        "image_key": "robot0_eye_in_hand_image",
        "token": ["BTC", "eth", "ethereum", "BTCUSDT", "SOL/USDT", "1INCH"],
        "pad_token": "<pad>",
        "player_token": "x",
        "pass": [2, "short"],
        "auth": "none",
        "paths": ["data/token=btc/2020.parquet", "runs/lr=0.1,pass=backward/1"],
        "files": {"PASS": "pass.csv", "KEY": "data/KEY_daily_2020"},
        "feed": "https://host/q?code=600519&start=2020-01-01T00%3A00%3A00",
        "eos_token": 2,
        "secret": 42,
        "password": None,
        "password_file": "/etc/password",
        "credentials": "~/service.json",
        "forward_pass": "double",
    }
    assert without_secrets(plain) == plain
    secrets.check_none_hidden(plain)


def test_a_secret_goes_only_to_its_own_run_and_host(monkeypatch):
    config = {"mirror": "sftp://me:hunter2@host/run", "password": 123456, "auth": ("me", "pw")}
    secrets.remember(Path("run"), config)
    monkeypatch.setenv("A3C_LAB_MIRROR", "sftp://me:hunter3@elsewhere/run")
    stored = without_secrets(config)
    assert secrets.with_secrets(stored, Path("run")) == config
    assert secrets.with_secrets(stored, Path("other")) == stored
    assert secrets.for_showing("123456 is refused") == "*** is refused"
