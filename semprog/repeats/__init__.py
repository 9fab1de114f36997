"""Finds the blocks that a program repeats, and makes each one a function or a loop.

A block of the IR is read as a string, with a token for each operation (`listing`). Its repeated
substrings are found by prefix doubling (`search`). Those whose operations are also wired alike have
one `Template`, which becomes the body of some calls (`outlining`) or of a scan (`rolling`).
`regrouping` copies a program with that done, by one of the `plans`.
"""
