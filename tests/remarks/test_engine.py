import asyncio
import dataclasses
import inspect
import logging
import pickle
import threading

import pytest

import semprog as sp
from semprog import remarks
from semprog.errors import ArgumentError, FileError, RemarkError
from semprog.remarks import Level, Policy, RemarkKind, collect, emit

HERE = sp.Location("model.py", 3, 5)


def names(engine):
    return [remark.name for remark in engine.records]


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        ({}, "Passed Missed Failure Analysis"),
        ({"all_filter": "cse|dce"}, "Passed Missed Failure Analysis"),
        ({"all_filter": "cs"}, ""),
        ({"all_filter": "cse:inner"}, ""),
        ({"passed_filter": "c.*"}, "Passed"),
        ({"missed_filter": "cse", "all_filter": "dce"}, "Missed"),
        ({"failed_filter": "cse", "analysis_filter": "cse"}, "Failure Analysis"),
    ],
)
def test_filters_match_the_whole_category(filters, kept):
    with collect(**filters) as engine:
        answers = {
            k.value: emit(k, k.value, category="cse", sub_category="inner") for k in RemarkKind
        }
    assert names(engine) == [name for name, answer in answers.items() if answer] == kept.split()


def test_bad_options_fail_on_entry(tmp_path):
    for options, variant in [
        ({"missed_filter": "("}, RemarkError.InvalidFilter),
        ({"all_filter": 3}, ArgumentError.WrongType),
        ({"policy": "final"}, ArgumentError.WrongType),
        ({"bitstream_version": 2}, ArgumentError.InvalidValue),
        ({"output_file": tmp_path / "missing/r.yaml"}, FileError.Unwritable),
    ]:
        with pytest.raises(variant), collect(**options):
            pytest.fail("the block ran")


def test_final_keeps_the_last_of_each_with_related_remarks_after_their_parent():
    with collect(policy=Policy.FINAL) as engine:
        parent = remarks.new_id()
        emit(RemarkKind.MISSED, "A", location=HERE, message="first")
        emit(RemarkKind.MISSED, "B", location=HERE, id=parent)
        emit(RemarkKind.MISSED, "A", location=HERE, message="last")
        emit(RemarkKind.PASSED, "A", location=HERE, message="other kind")
        emit(RemarkKind.ANALYSIS, "Why", location=HERE, related=[parent])
        assert engine.records == []
    found = [(remark.name, remark.message) for remark in engine.records]
    assert found == [("B", ""), ("Why", ""), ("A", "last"), ("A", "other kind")]


def test_one_line_of_text():
    with collect() as engine:
        details = {"category": "cse", "sub_category": "inner", "function": "main"}
        emit(RemarkKind.MISSED, "NotFused", message='a "b"\nc', args={"uses": 2}, **details)
    (remark,) = engine.records
    assert str(remark) == (
        r'[Missed] NotFused | Category:cse:inner | Function=main | Remark="a \"b\"\nc", uses=2'
    )
    assert remark.location.file == __file__
    assert pickle.loads(pickle.dumps(remark)) == remark
    with pytest.raises(dataclasses.FrozenInstanceError):
        remark.name = "Other"
    with pytest.raises(TypeError):
        remark.args["uses"] = 3


def test_sinks(caplog):
    def broken(remark):
        raise RuntimeError("sink")

    with (
        caplog.at_level(logging.INFO),
        collect(callback=broken, logger=logging.getLogger("mine")) as engine,
    ):
        assert emit(RemarkKind.PASSED, "A")
        assert names(engine) == ["A"]
    logged, reported = caplog.records
    assert (logged.name, logged.getMessage()) == ("mine", "[Passed] A")
    assert reported.exc_info[1].args == ("sink",)


def test_engines_nest_and_finish_after_an_exception():
    with collect() as outer:
        with pytest.raises(KeyError), collect(policy=Policy.FINAL) as inner:
            emit(RemarkKind.PASSED, "Inner")
            raise KeyError
        emit(RemarkKind.PASSED, "Outer")
    assert (names(inner), names(outer)) == (["Inner"], ["Outer"])
    assert not emit(RemarkKind.PASSED, "Nobody")


def test_engines_are_private_to_a_thread_or_task():
    async def task(name):
        with collect() as engine:
            await asyncio.sleep(0)
            emit(RemarkKind.PASSED, name)
        return names(engine)

    async def both():
        return await asyncio.gather(task("A"), task("B"))

    with collect() as engine:
        thread = threading.Thread(target=emit, args=(RemarkKind.PASSED, "Elsewhere"))
        thread.start()
        thread.join()
        assert asyncio.run(both()) == [["A"], ["B"]]
    assert names(engine) == []


@pytest.mark.parametrize("level", [Level.WARNING, Level.ERROR])
def test_warnings_point_at_the_user_with_no_engine(level):
    line = inspect.currentframe().f_lineno + 2
    with pytest.warns(remarks.RemarkWarning, match="Careful") as caught:
        emit(RemarkKind.MISSED, "Careful", level=level)
    assert (caught[0].filename, caught[0].lineno) == (__file__, line)


def test_final_puts_a_related_remark_after_what_replaced_its_parent():
    with collect(policy=Policy.FINAL) as engine:
        parent = remarks.new_id()
        emit(RemarkKind.MISSED, "Parent", location=HERE, id=parent)
        emit(RemarkKind.ANALYSIS, "Child", related=[parent])
        emit(RemarkKind.PASSED, "Other")
        emit(RemarkKind.MISSED, "Parent", location=HERE)
    assert names(engine) == ["Other", "Parent", "Child"]


def test_final_delivers_each_remark_once_whatever_its_relations():
    a, b, absent = (remarks.new_id() for _ in range(3))
    with collect(policy=Policy.FINAL) as engine:
        emit(RemarkKind.MISSED, "A", id=a, related=[b])
        emit(RemarkKind.MISSED, "B", id=b, related=[a])
        emit(RemarkKind.MISSED, "C", related=[absent])
    assert sorted(names(engine)) == ["A", "B", "C"]


@pytest.mark.parametrize("options", [{"related": 3}, {"operation": "add"}, {"args": [1]}])
def test_bad_remarks(options):
    with collect(), pytest.raises(ArgumentError.WrongType):
        emit(RemarkKind.MISSED, "A", **options)


def test_no_line_break_of_any_kind_splits_the_text():
    with collect() as engine:
        emit(RemarkKind.MISSED, "a\u2028b", message="a\x85b", args={"k": "\u2029"})
    assert len(str(engine.records[0]).splitlines()) == 1


def test_yaml_is_written_as_remarks_are_delivered(tmp_path):
    path = tmp_path / "r.yaml"
    with collect(output_file=path) as engine:
        emit(RemarkKind.PASSED, "Early")
        assert "Early" in path.read_text()
        engine.records.clear()
    assert "Early" in path.read_text()
