"""The verbs: flags in, one library call, results out.

A verb is a module here with a docstring (a summary, then an example), `define_flags(flag_values)` and
`run(flag_values, positional) -> exit status`. It imports JAX only inside `run`, so that `--help` answers at once.
It may set `POSITIONAL`, the name of its arguments that are not flags, and `RESUME`, what to say after Ctrl-C.
"""
