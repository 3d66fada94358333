"""The comparisons that scripts/compare_jobs.py prints."""
