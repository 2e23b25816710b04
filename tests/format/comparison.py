"""Comparison of JSON values whose floats may differ in their last digits between CPUs."""

import pytest


def assert_json_close(actual, expected, path="$"):
    """Assert equality, with a tolerance of 1e-9 for floats. `path` locates a failure."""
    if actual == expected:
        return
    if isinstance(actual, dict) and isinstance(expected, dict):
        assert actual.keys() == expected.keys(), path
        for key, value in expected.items():
            assert_json_close(actual[key], value, f"{path}.{key}")
    elif isinstance(actual, list) and isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_json_close(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == pytest.approx(expected, rel=1e-9, abs=1e-9, nan_ok=True), path
