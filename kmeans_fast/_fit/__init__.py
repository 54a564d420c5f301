"""A fit starts, runs Lloyd, reseeds empty clusters, and keeps the best of its restarts."""
