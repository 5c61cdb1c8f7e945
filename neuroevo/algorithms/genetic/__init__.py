"""The genetic algorithm and genetic programming, which breed their members from parents."""
