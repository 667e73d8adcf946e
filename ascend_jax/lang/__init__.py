"""The kernel language, with the names of pyasc."""
