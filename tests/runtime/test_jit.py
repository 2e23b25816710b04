import subprocess
import sys

CALLER = """
from probbot.runtime.jit import compile_kernel
from example.exports import VALUE

@compile_kernel
def get_value():
    return VALUE
"""


def test_a_change_behind_a_re_export_invalidates_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    package = tmp_path / "example"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)
    (package / "exports.py").write_text("from .constants import VALUE")

    def run_kernel(value):
        (package / "constants.py").write_text(f"VALUE = {value}")
        code = "from example.caller import get_value as f; print(f(), len(f.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-Bc", code], cwd=tmp_path).split()

    assert [run_kernel(value) for value in (1, 1, 2)] == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]
