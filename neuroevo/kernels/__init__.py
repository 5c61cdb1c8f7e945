"""Compiles, caches and launches the kernels in cuda/.

Only `ops` and `launch` import torch, so worker processes can run kernels without it.
"""
