"""The language server, and the view of a file that it shares with `shapeful show`.

`server` reads messages from `wire`, and keeps the open files in a `workspace`, which has them
analysed. `shapes` and `fixes` turn a report into hints, hovers and edits, and `answers` writes
those in the protocol's terms.
"""
