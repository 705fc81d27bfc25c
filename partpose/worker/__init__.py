"""Runs jobs: one `run_job` behind two dispatchers. Only worker processes import the engines."""
