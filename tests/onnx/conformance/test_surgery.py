"""Rewriting MiniLM's file, in which the layers are spelled out."""

import runpy

import numpy as np
from huggingface_hub import hf_hub_download

import semprog as sp
from tests.support import ROOT, assert_trees_close
from tests.transforms.test_recognize import labels

EXAMPLE = runpy.run_path(ROOT / "docs/examples/surgery.py", run_name="surgery")


def test_its_layers_are_recognized_and_its_products_rounded():
    model = sp.from_onnx(hf_hub_download(EXAMPLE["REPOSITORY"], "onnx/model.onnx"))
    result, args = sp.apply(model, sp.transforms.recognize), np.ones((3, 1, 5), np.int64)
    assert labels(result) == {"layer_norm": 13, "gelu": 6, "dot_product_attention": 6, "softmax": 6}
    assert_trees_close(sp.evaluate(result, *args), sp.evaluate(model, *args))
    sp.apply(model, sp.rewrite(EXAMPLE["bf16_products"], expect=48), check=tuple(args), atol=0.1)


def test_its_adapters_learn():
    first, *_, last = EXAMPLE["main"]()
    assert last < first / 10
