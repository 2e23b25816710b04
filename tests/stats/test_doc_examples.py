import doctest
import re
from pathlib import Path

import pytest

from probbot.history.simulate import PRESETS, Scenario

DOCS = Path(__file__).resolve().parents[2] / "docs"


def extract_code_blocks(page, language):
    code_blocks = re.findall(
        rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL
    )
    assert code_blocks
    return code_blocks


@pytest.mark.parametrize("page", ["library.md", "simulate.md"])
def test_python_examples_pass_as_doctests(page):
    examples = doctest.DocTestParser().get_doctest(
        "\n".join(extract_code_blocks(page, "pycon")), {}, page, page, 0
    )
    assert doctest.DocTestRunner(verbose=False).run(examples).failed == 0


def test_estimate_output_matches_the_manual(bare_cli):
    for block in extract_code_blocks("library.md", "console"):
        command, expected_output = block.split("\n", 1)
        assert bare_cli.invoke(*command.split()[2:]).stdout == expected_output


def test_every_preset_and_field_is_documented():
    text = (DOCS / "simulate.md").read_text("utf-8")
    assert all(f"| `{name}` |" in text for name in [*PRESETS, *Scenario.model_fields])
