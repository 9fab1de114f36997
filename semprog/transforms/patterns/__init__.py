"""Finds where a program computes what a Python function does.

A match has two stages. The function is traced once, and its *skeleton*, which leaves out attributes
and all that only moves data, is compared with the program's (`skeletons`, on a `graph`). That
suggests arguments. The function is then traced at their types, and the match is confirmed if both
sides come to the same normal form (`matching`, with `terms` and `views`).
"""
