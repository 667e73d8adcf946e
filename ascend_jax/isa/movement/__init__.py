"""Copies between GM, UB and L1."""
