"""Compiles, caches and launches the kernels in cuda/.

Only `ops`, `launch`, `gpu` and `cards` import torch, so worker processes can run kernels on the
CPU without it.
"""
