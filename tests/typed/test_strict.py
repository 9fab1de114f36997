"""Users' code passes `mypy --strict` against the types that semprog ships."""

import subprocess
import sys

from tests.support import ROOT


def test_typed_user_code_needs_no_cast():
    files = [*ROOT.glob("tests/typed/test_*.py"), ROOT / "docs/examples/quantize.py"]
    files.remove(ROOT / "tests/typed/test_strict.py")
    assert not [file for file in files if "cast(" in file.read_text()]
    options = ["--follow-imports=silent", "--ignore-missing-imports", "--explicit-package-bases"]
    command = [sys.executable, "-m", "mypy", *options, *files]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
