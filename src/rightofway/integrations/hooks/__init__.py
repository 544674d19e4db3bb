"""Hooks that put a coding agent's edits and shell commands under the policy."""
