"""Ways to make a program other than op by op: tracing, control flow, primitives and importers."""
