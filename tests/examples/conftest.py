import pytest

from tests.support import ROOT


@pytest.fixture(scope="module", autouse=True)
def examples_on_path():
    """Lets tests import the examples, and the examples one another, as a script's folder does."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "docs/examples")
        yield
