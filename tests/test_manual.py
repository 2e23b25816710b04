"""The manual's commands, settings examples and links work as printed."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from streams.cli.main import build_app
from streams.config import Config, load_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def extract_code_blocks(page, languages):
    pattern = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
    blocks = pattern.findall(page.read_text("utf-8"))
    return [code for language, code in blocks if language in languages]


def extract_commands(page):
    """Return the arguments of each `probbot` command line."""
    lines = "".join(extract_code_blocks(page, ("sh", ""))).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("probbot ")]


def extract_links(page):
    """Return the distinct relative link targets."""
    return sorted(set(re.findall(r"\]\((?!http)([^)]*)\)", page.read_text("utf-8"))))


def extract_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


COMMANDS = [
    pytest.param(arguments, id=f"{page.stem}-{index}-{arguments[0]}")
    for page in PAGES
    for index, arguments in enumerate(extract_commands(page))
]
SETTINGS_EXAMPLES = [
    pytest.param(example, id=f"{page.stem}-{index}")
    for page in PAGES
    for index, example in enumerate(extract_code_blocks(page, ("toml",)))
]
LINKS = [
    pytest.param(page, link, id=f"{page.stem}-{link}")
    for page in PAGES
    for link in extract_links(page)
]


@pytest.fixture(scope="module")
def root_command():
    return typer.main.get_command(build_app())


def test_the_extraction_finds_commands_settings_and_links():
    assert len(COMMANDS) >= 20
    assert len(SETTINGS_EXAMPLES) >= 3
    assert len(LINKS) >= 30
    assert any("#" in link for page in PAGES for link in extract_links(page))
    # Count again without the code block pattern, which could skip a block.
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    assert len(SETTINGS_EXAMPLES) == text.count("```toml")


@pytest.mark.parametrize("arguments", COMMANDS)
def test_the_command_and_its_options_exist(root_command, arguments):
    command = root_command
    while arguments and arguments[0] in getattr(command, "commands", ()):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    assert not hasattr(command, "commands"), arguments
    options = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
    assert {argument for argument in arguments if argument.startswith("--")} <= options


@pytest.mark.parametrize("example", SETTINGS_EXAMPLES)
def test_the_settings_example_is_valid_and_changes_a_default(example, tmp_path, monkeypatch):
    if "sasl" in example:
        monkeypatch.setenv("PROBBOT_KAFKA__PASSWORD", "example-password")
    (tmp_path / "probbot.toml").write_text(example, encoding="utf-8")
    assert load_config(tmp_path / "probbot.toml") != Config()


@pytest.mark.parametrize(("page", "link"), LINKS)
def test_the_link_target_exists(page, link):
    relative_path, _, anchor = link.partition("#")
    target = page.parent / relative_path if relative_path else page
    assert target.exists()
    if anchor:
        assert anchor in extract_anchors(target)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/backtest.md", "docs/operations.md", "docs/events.md"]
)
def test_the_commands_of_the_page_succeed_in_order(page, cli, config):
    """The fixtures replace `probbot up`, and a fresh namespace replaces the documented one."""
    commands = [arguments for arguments in extract_commands(ROOT / page) if arguments[0] != "up"]
    assert commands
    for arguments in commands:
        if arguments[0] == "replay":
            arguments += "--namespace", "replay"
        if "--namespace" in arguments:
            arguments[arguments.index("--namespace") + 1] = config.namespace
        if page == "README.md":
            # A new interpreter for each command, to cover the real start-up and import order.
            result = cli.run(*arguments, fork=False)
        elif arguments[0] == "worker":
            result = cli.run(*arguments)
        else:
            result = cli.invoke(*arguments)
        assert result.returncode == 0, (arguments, result.stderr)
        assert result.stdout or arguments[0] != "signals"


def test_the_producer_example_reaches_a_worker(cli, config):
    (example,) = extract_code_blocks(ROOT / "docs/events.md", ("python",))
    assert cli.run("worker", "--until-idle").returncode == 0
    code = example.replace("probbot.live.", f"probbot.{config.namespace}.")
    subprocess.run([sys.executable, "-c", code], env=cli.variables, check=True)
    assert cli.run("worker", "--until-idle").returncode == 0
    assert "Processed: 1 trades" in cli.invoke("status").stdout
