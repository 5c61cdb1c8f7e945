"""Controllers, the spaces that they act in, and trained policies.

A kind of controller is one file here and one header in cuda/. Nothing outside asks for its kind.
Only `module_runner` imports torch, so a policy loads and acts on NumPy alone.
"""
