"""Pyro models, their guides and their encoder. Nothing here reads a file or prints."""
