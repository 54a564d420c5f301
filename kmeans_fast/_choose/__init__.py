"""Chooses k, by a sweep that weighs the silhouette, the elbow and the valleys between clusters."""
