"""Remark files, read back by a YAML library and by LLVM's own `llvm-remarkutil`."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

import semprog as sp
from semprog.remarks import Format, RemarkKind, collect, emit

TEXTS = ["plain", 'say "x": y # z', "it's", "two\nlines", "é ✓ \u2028", " - [a] ", "true", "a\\b"]
TOOLS = [
    tool for folder in os.get_exec_path() for tool in sorted(Path(folder).glob("llvm-remarkutil*"))
]


class Loader(yaml.BaseLoader):
    pass


Loader.add_multi_constructor(
    "!", lambda loader, tag, node: (tag, loader.construct_mapping(node, True))
)


def write(path, texts=TEXTS, **options):
    """Writes remarks, and gives what a reader should find."""
    with collect(output_file=path, **options) as engine:
        for kind in RemarkKind:
            for text in texts:
                names = {"category": "cse", "sub_category": text, "function": text}
                place = sp.Location(text, 70000, 4)
                emit(
                    kind,
                    "Name",
                    message=text,
                    args={"uses": 2, "text": text},
                    location=place,
                    **names,
                )
    return [
        (
            r.kind.value,
            {
                "Pass": r.full_category,
                "Name": "Name",
                "DebugLoc": {"File": r.message, "Line": "70000", "Column": "4"},
                "Function": r.message,
                "Args": [
                    {"RemarkId": str(r.id)},
                    {"Remark": r.message},
                    {"uses": "2"},
                    {"text": r.message},
                ],
            },
        )
        for r in engine.records
    ]


def read(text):
    return list(yaml.load_all(text, Loader))


def llvm(version):
    """An `llvm-remarkutil` that reads this container version."""
    for tool in TOOLS:
        about = subprocess.run([tool, "--version"], capture_output=True, text=True).stdout
        if (major := re.search(r"version (\d+)", about)) and (int(major[1]) >= 22) == version:
            return lambda *args: (
                subprocess.run([tool, *args], capture_output=True, check=True).stdout
            )
    assert not os.environ.get("CI"), "CI must have llvm-remarkutil for both container versions"
    pytest.skip(f"no llvm-remarkutil on PATH reads container version {version}")


def test_yaml_keeps_text_as_text(tmp_path):
    expected = write(tmp_path / "r.yaml")
    assert read((tmp_path / "r.yaml").read_bytes()) == expected


@pytest.mark.parametrize("version", [0, 1])
def test_llvm_reads_the_bitstream(tmp_path, version):
    expected = write(tmp_path / "r.bin", format=Format.BITSTREAM, bitstream_version=version)
    assert read(llvm(version)("bitstream2yaml", tmp_path / "r.bin")) == expected


@pytest.mark.parametrize("version", [0, 1])
def test_llvm_reads_the_yaml(tmp_path, version):
    def through_llvm(texts):
        expected = write(tmp_path / "r.yaml", texts)
        (tmp_path / "r.bin").write_bytes(llvm(version)("yaml2bitstream", tmp_path / "r.yaml"))
        return read(llvm(version)("bitstream2yaml", tmp_path / "r.bin")), expected

    # LLVM's reader undoes no escapes, so text that needs one arrives in its quoted form.
    found, expected = through_llvm(
        [text for text in TEXTS if text.isprintable() and "'" not in text]
    )
    assert found == expected
    found, expected = through_llvm(TEXTS)
    assert [(kind, len(r["Args"])) for kind, r in found] == [(kind, 4) for kind, _ in expected]
