"""A ruling on every parameter of every primitive that semprog translates.

A parameter is kept, changes no result, or is refused. An equation that sets a refused one, or has
one that no ruling names, is not translated: it is carried as an opaque op, which JAX runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from semprog.frontends.jax.equation import Equation, Translation
from semprog.ir import Value

Ruling = Literal["kept", "inert", "refused"]


class Row(NamedTuple):
    """The parameters of some primitives, in any version of JAX. Spaces separate the names."""

    primitives: str
    kept: str = ""
    """The translation reads them, or the result types or the derivative rule that they decide."""
    inert: str = ""
    """They say where or how to compute, or repeat what a kept one says, and change no result."""
    refused: str = ""
    """No op honours them, so they must be unset."""


_WINDOW = "window_dimensions window_strides padding base_dilation window_dilation"
_SCATTER = "dimension_numbers mode unique_indices"
_COMBINER = "update_jaxpr update_consts"

_EVERYWHERE = Row("", "sharding out_sharding", refused="accuracy reduction_order")

_ROWS = (
    # Calls and control flow
    Row("call closed_call eval_jaxpr", "jaxpr call_jaxpr", "name"),
    Row("composite", "jaxpr call_jaxpr", "name attributes version"),
    Row("custom_vmap_call", "call rule in_tree out_tree"),
    Row(
        "jit",
        "jaxpr",
        "name inline keep_unused donated_invars compiler_options_kvs ctx_mesh"
        " in_shardings out_shardings in_layouts out_layouts",
    ),
    Row("remat2", "jaxpr differentiated policy prevent_cse"),
    Row("remat_opt", "fwd_jaxpr", "fun_jaxpr_thunk num_consts num_res"),
    Row("cond", "branches branches_platforms"),
    Row("platform_index", inert="platforms"),
    Row("scan", "jaxpr length reverse num_consts num_carry ft_in unroll", "ft_out"),
    Row("while", "cond_jaxpr cond_nconsts body_jaxpr body_nconsts"),
    # Derivative rules
    Row("custom_jvp_call", "call_jaxpr jvp_jaxpr_fun num_consts symbolic_zeros name"),
    Row(
        "custom_vjp_call", "call_jaxpr fwd_jaxpr_thunk bwd out_trees num_consts symbolic_zeros name"
    ),
    Row("custom_linear_solve", "const_lengths jaxprs"),
    Row("linear_call", "callee transpose_thunk num_callee_consts num_res"),
    Row("call_hi_primitive", "_prim"),
    # Placement and names
    Row("device_put", "devices", "srcs copy_semantics"),
    Row("sharding_constraint", inert="layout context_mesh unconstrained_dims"),
    Row("layout_constraint", inert="layout"),
    Row("reshard mesh_cast", "dst_sharding", "concrete_mesh"),
    Row("pvary", inert="axes"),
    Row("name", "name"),
    Row("semprog_paired", "forward", "backward residuals"),
    Row("semprog_watch", inert="program rank row"),
    # Creation
    Row("iota", "dtype shape dimension"),
    Row("empty empty2", "dtype shape", "memory_space"),
    Row("dim_as_value", "dim"),
    # Elementwise
    Row("bitcast_convert_type", "new_dtype"),
    Row("convert_element_type", "new_dtype", "weak_type"),
    Row("conj", inert="input_dtype _input_dtype"),
    Row("integer_pow", "y"),
    Row("mul", "out_dtype"),
    Row("polynomial", inert="unroll"),
    Row("reduce_precision", "exponent_bits mantissa_bits"),
    Row("round", "rounding_method"),
    # Shapes
    Row("broadcast_in_dim", "shape broadcast_dimensions"),
    Row("concatenate", "dimension"),
    Row("pad", "padding_config"),
    Row("reshape", "new_sizes dimensions"),
    Row("rev squeeze", "dimensions"),
    Row("slice", "start_indices limit_indices strides"),
    Row("split", "sizes axis"),
    Row("stack unstack", "axis"),
    Row("tile", "reps"),
    Row("transpose", "permutation"),
    # Indexing
    Row("dynamic_slice", "slice_sizes"),
    Row(
        "gather",
        "dimension_numbers slice_sizes mode fill_value",
        "indices_are_sorted unique_indices",
    ),
    Row("scatter", f"{_SCATTER} {_COMBINER}", "indices_are_sorted"),
    Row(
        "scatter-add scatter-sub scatter-mul scatter-min scatter-max",
        _SCATTER,
        f"indices_are_sorted {_COMBINER}",
    ),
    # Reductions and windows
    Row("reduce_and reduce_or reduce_xor reduce_max reduce_min reduce_prod reduce_sum", "axes"),
    Row("psum", "axes", refused="axis_index_groups"),
    Row("argmax argmin", "axes index_dtype"),
    Row("cumlogsumexp cummax cummin cumprod cumsum", "axis reverse"),
    Row("reduce", "jaxpr dimensions", "computation", "consts"),
    Row("reduce_window", f"jaxpr {_WINDOW}", refused="consts"),
    Row("reduce_window_max reduce_window_min reduce_window_sum", _WINDOW),
    Row("select_and_gather_add select_and_scatter_add", f"select_prim {_WINDOW}"),
    Row("sort", "dimension num_keys is_stable"),
    Row("top_k", "k axis is_stable"),
    # Products and transforms
    Row("dot_general", "dimension_numbers precision preferred_element_type"),
    Row(
        "conv_general_dilated",
        "dimension_numbers precision preferred_element_type window_strides padding"
        " lhs_dilation rhs_dilation feature_group_count batch_group_count",
    ),
    Row("fft", "fft_type fft_lengths"),
    # Matrices. The ops leave the method to the backend, and `Eigh` always sorts.
    Row(
        "eig",
        "compute_left_eigenvectors compute_right_eigenvectors",
        "enable_eigvec_derivs",
        "implementation",
    ),
    Row("eigh", "lower subset_by_index", "sort_eigenvalues", "algorithm"),
    Row("lu_pivots_to_permutation", "permutation_size"),
    Row("qr", "full_matrices", "use_magma", "pivoting"),
    Row("svd", "compute_uv full_matrices subset_by_index", refused="algorithm"),
    Row("triangular_solve", "left_side lower transpose_a conjugate_a unit_diagonal"),
    Row("tridiagonal_solve", refused="perturb_singular"),
    # Random numbers
    Row("random_bits", "bit_width shape", refused="num_streams order"),
    Row("random_gamma", "log_space"),
    Row("random_seed random_wrap", "impl"),
    Row("random_split iota_2x32_shape", "shape"),
)


def _rulings(*rows: Row) -> dict[str, Ruling]:
    kinds: tuple[Ruling, ...] = ("kept", "inert", "refused")
    return {name: kind for row in rows for kind in kinds for name in getattr(row, kind).split()}


def rulings(primitive: str) -> dict[str, Ruling]:
    """The ruling on each parameter that a primitive may have."""
    return _rulings(_EVERYWHERE, *(row for row in _ROWS if primitive in row.primitives.split()))


def _is_unset(name: str, value: Any) -> bool:
    if name == "num_streams":
        return bool(value == 1)
    empty = value is None or value is False or (isinstance(value, tuple | list) and not value)
    return empty or getattr(value, "name", None) == "DEFAULT"


def ruled(primitive: str, translate: Translation) -> Translation:
    """`translate`, for the equations whose parameters it honours."""
    known = rulings(primitive)

    def translation(e: Equation, *operands: Value) -> Value | Sequence[Value]:
        for name, value in e.params.items():
            if name not in known:
                e.refuse(f"its parameter {name} is unknown")
            if known[name] == "refused" and not _is_unset(name, value):
                e.refuse(f"no op honours {name}={value}")
        return translate(e, *operands)

    return translation
