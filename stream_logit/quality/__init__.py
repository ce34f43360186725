"""Scores, baselines, drift and the publish gate."""
