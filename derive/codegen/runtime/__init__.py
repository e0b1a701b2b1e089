"""Helpers whose source is copied into the generated modules that use them.

Their names start with an underscore, which no name in a formula does.

A helper is written once for all targets, with `xp` as the array library. Its copy in a NumPy module
has `np` for `xp`, `if condition:` for `if _is_true(condition):`, and omits each statement whose
first line ends in `# array API only`. Where the algorithms differ, the `array_api*` and `dask_rows`
files override a helper by name.
"""
