"""The language server, and the view of a file that it shares with `shapeful show`.

`connection` reads messages from the `wire`, and hands them to the `server`. That keeps the open
files in a `workspace`, which has them analysed and shows a `preview` meanwhile. `shapes` and
`fixes` turn the result into hints, hovers and edits, which `answers` writes in the protocol's
terms.
"""
