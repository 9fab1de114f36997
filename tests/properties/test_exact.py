"""A few of the programs that `python -m tests.properties.exact` searches in bulk."""

import pytest

from tests.properties.exact.search import Search, call_directly, call_under_jit


@pytest.mark.parametrize(("call", "first"), [(call_directly, 0), (call_under_jit, 50)])
def test_the_backends_agree_exactly(call, first):
    with Search(call) as search:
        findings = search.findings(range(first, first + 50))
        assert not [str(finding) for finding in findings if not finding.warned]


def off_by_one(program, arguments):
    return [[y + 1 for y in outputs] for outputs in call_directly(program, arguments)]


def test_a_wrong_result_is_found_and_narrowed():
    with Search(off_by_one) as search:
        found = next(search.findings([1]))
        narrowed = search.narrowed(found)
    assert len(narrowed.case.program.operations) < len(found.case.program.operations)
