"""Grids of runs: a suite gives the cells, each run is stored, and the tables are made from what is stored."""
