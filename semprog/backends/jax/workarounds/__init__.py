"""Gets round XLA's miscompilations, so that the rules of the ops need not know of them.

`table` says which releases of JAX have each fault, on which platform, and what avoids it. Most are
avoided by lowering an op in another way (`rewrites`), which holds under a caller's `jax.jit` too.
The rest need a compiler option (`options`), which only the outermost `jax.jit` can give.
"""
