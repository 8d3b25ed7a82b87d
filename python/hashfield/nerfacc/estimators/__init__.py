"""Samplers that learn where the scene is."""
