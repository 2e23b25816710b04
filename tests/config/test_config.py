"""probbot.toml, the PROBBOT_* variables and `probbot init`."""

import os
import re
import stat
from pathlib import Path

import pytest

from probbot.errors import InvalidInput
from streams.config import Config, load_config


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("PROBBOT_")]:
        monkeypatch.delenv(name)


def load_toml(text, namespace=None):
    path = Path("settings.toml")
    path.write_text(text, encoding="utf-8")
    return load_config(path, namespace)


def test_init_writes_the_defaults_with_mode_600_and_never_overwrites(bare_cli, tmp_path):
    assert bare_cli.invoke("init").returncode == 0
    path = tmp_path / "probbot.toml"
    text = path.read_text(encoding="utf-8")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert load_toml(text) == Config()
    assert load_toml(re.sub(r"(?m)^# (\w+ = )", r"\1", text)) == Config()
    assert "exists already" in bare_cli.invoke("init").stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[model]\nhalflife = '3d'", "did you mean 'half_life'"),
        ("anchor = 'none'", "did you mean 'model.anchor'"),
        ("[modle]", "did you mean 'model'"),
        ("[model]\nhalf_life = 'a while'", "model.half_life: 'a while' is not a duration"),
        ("[model]\nhalf_life = '3d'\nHalf-Life = '4d'", "given twice"),
        ("[model]\n[Model]", "given twice"),
        ("namespace = 'a b'", "letters, digits"),
        ("[model", "cannot read the settings"),
    ],
)
def test_an_invalid_file_is_rejected_with_a_hint(text, message):
    with pytest.raises(InvalidInput, match=message):
        load_toml(text)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("PROBBOT_NAMESPAEC", "a", "did you mean 'namespace'"),
        ("PROBBOT_MODLE__LEVEL", "0.5", "did you mean 'model'"),
        ("PROBBOT_MODEL__HALFLIFE", "3d", "did you mean 'half_life'"),
        ("PROBBOT_KAFKA_SERVERS", "127.0.0.1:1", "did you mean 'kafka.servers'"),
        ("PROBBOT_MODEL__FEATURES", "[price]", "PROBBOT_MODEL__FEATURES: write a list like"),
        ("PROBBOT_TIME__REFRESH__UNIT", "h", "PROBBOT_TIME__REFRESH__UNIT: refresh is"),
        ("PROBBOT_NAMESPACE", "", "letters, digits"),
    ],
)
def test_an_invalid_variable_is_rejected_with_a_hint(monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(InvalidInput, match=message):
        load_toml("[time]\nrefresh = '2h'")


def test_a_missing_file_is_an_error_unless_it_is_the_default():
    assert load_config() == Config()
    with pytest.raises(InvalidInput, match=r"cannot read the settings in missing\.toml"):
        load_config(Path("missing.toml"))


def test_the_file_may_be_a_pipe():
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor, "rb"):
        with os.fdopen(write_descriptor, "w") as pipe:
            pipe.write("namespace = 'piped'")
        assert load_config(Path(f"/dev/fd/{read_descriptor}")).namespace == "piped"


def test_letter_case_hyphens_and_a_byte_order_mark_are_ignored():
    model = load_toml("\ufeff[Model]\r\nAnchor = 'NONE'\r\nHalf-Life = 'None'").model
    assert (model.anchor, model.half_life) == ("none", "none")


def test_a_variable_overrides_the_file(monkeypatch):
    monkeypatch.setenv("PROBBOT_MODEL__FEATURES", '["price"]')
    monkeypatch.setenv("PROBBOT_TIME__REFRESH", "30m")
    monkeypatch.setenv("PROBBOT_time__Learning_Delay", "5s")
    config = load_toml("[Time]\nRefresh = '2h'\nhorizon = '3d'\nlearning-delay = '9s'")
    assert (config.model.features, config.time.refresh) == (("price",), 1800)
    assert (config.time.horizon, config.time.learning_delay) == (3 * 86400, 5)


def test_a_variable_overrides_a_table_entry_and_keeps_the_spelling_of_its_key(monkeypatch):
    monkeypatch.setenv("PROBBOT_FILES__COLUMNS__MY_PRICE", "Last")
    config = load_toml("[files.columns]\nMy-Price = 'first'\nTS = 'Time'")
    assert config.files.columns == {"My-Price": "Last", "TS": "Time"}


def test_the_namespace_argument_overrides_the_variable_and_the_file(monkeypatch):
    assert load_toml("namespace = 'file'").namespace == "file"
    monkeypatch.setenv("PROBBOT_NAMESPACE", "variable")
    assert load_toml("namespace = 'file'").namespace == "variable"
    assert load_toml("namespace = 'file'", "argument").namespace == "argument"


@pytest.mark.parametrize(
    ("value", "expected"),
    [("['a', \"b\",]", ("a", "b")), ("[\n'a'\n]", ("a",)), ("[]", ()), ("a", ("a",))],
)
def test_a_list_in_a_variable_is_parsed_as_toml(monkeypatch, value, expected):
    monkeypatch.setenv("PROBBOT_ALERTS__VENUES", value)
    assert load_config().alerts.venues == expected


@pytest.mark.parametrize("password", ["123", "null", '{"a": 1}', '"quoted"', "[a"])
def test_any_other_variable_is_not_decoded(monkeypatch, password):
    monkeypatch.setenv("PROBBOT_REDIS__PASSWORD", password)
    assert load_config().redis.password.get_secret_value() == password


def test_a_variable_with_a_lowercase_prefix_is_ignored(monkeypatch):
    monkeypatch.setenv("probbot_namespace", "lowercase")
    assert load_config() == Config()


def test_the_config_option_overrides_probbot_config_and_the_default_file(bare_cli):
    def get_level(*options, env=None):
        result = bare_cli.invoke("estimate", "--wins=1", "--trials=2", *options, env=env)
        return re.search(r"(\d+)% credible", result.stdout)[1]

    for name, level in [("probbot", 0.5), ("variable", 0.6), ("option", 0.7)]:
        Path(f"{name}.toml").write_text(f"[model]\nlevel = {level}")
    variables = {"PROBBOT_CONFIG": "variable.toml"}
    assert get_level() == "50"
    assert get_level(env=variables) == "60"
    assert get_level("--config=option.toml", env=variables) == "70"


def test_the_constructor_reads_neither_variables_nor_the_file(monkeypatch):
    Path("probbot.toml").write_text("namespace = 'file'")
    monkeypatch.setenv("PROBBOT_KAFKA__PARTITIONS", "9")
    assert (Config().namespace, Config().kafka.partitions) == ("live", 4)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PROBBOT_KAFKA__PASSWORD", "hunter2"),
        ("PROBBOT_KAFKA__PASWORD", "hunter2"),
        ("PROBBOT_REDIS", "redis://:hunter2@127.0.0.1"),
        ("PROBBOT_REDIS__URL", "redis://:hunter2/x@127.0.0.1"),
        ("PROBBOT_ALERTS__URLS", "[json://hunter2@127.0.0.1]"),
    ],
)
def test_an_error_never_contains_a_secret(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(InvalidInput) as error:
        load_config()
    assert "hunter2" not in str(error.value)
    assert error.value.__cause__ is None
    assert error.value.__suppress_context__
