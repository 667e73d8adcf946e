"""The instruction set. `op` says how an instruction is written."""
