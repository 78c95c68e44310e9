"""The interpreter that runs a program on symbols. It knows no library.

It walks Python's syntax tree as Python would, with `values` in place of objects. Where a condition
is not known it takes both branches and joins them. `run.Run` is the state that every part shares,
`interpreter` puts the parts together, and `library` is how a library's calls are plugged in.

    x = np.zeros((n, 4))            # an Array, "n 4"
    if flag:
        x = np.zeros((n, 8))        # "n 8" on this path
    y = x.T                         # "_ n", after the two paths are joined

docs/internals.md follows a whole program through the modules.
"""
