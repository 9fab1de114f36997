"""Runs a program at sizes that are values, in arrays that are padded to fixed ones.

A *varying* extent has a *size*, known only when the program runs, and a *capacity*, known when it
is compiled, which no size exceeds. An array holds its tensor in its first rows. What lies beyond
them is arbitrary, NaN included. That is harmless in an op that works element by element, forward
and backward. Every other op masks its operands and its results, which masks their derivatives too.
"""
