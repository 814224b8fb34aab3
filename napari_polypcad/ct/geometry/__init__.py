"""Sampling, meshes, curvature and rays: the tools that the stages share."""
