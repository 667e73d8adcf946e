"""What the readers of a program share: the order of its instructions, and where each value comes from."""
