"""Scores for a fitted model."""
