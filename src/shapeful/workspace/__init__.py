"""What mypy, the command and the language server share: settings, environments and ignores.

For `shapeful check src`, `discovery` lists the files. `settings` finds each one's project, and
`environment` the folders that its imports come from. A `checker` recalls the file's result from
`results`, or else has it analysed. `ignores` then drops the findings that are silenced.
"""
