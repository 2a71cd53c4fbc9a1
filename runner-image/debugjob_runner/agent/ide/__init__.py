"""The IDE in the browser: code-server on host 0, its edits, and its idle limit.

Agent and extension share a folder. The agent writes `status.json` there, and listens on `dap`. The
extension touches `activity` and `pull`, and appends the paths that it changes to `changed`.
"""
