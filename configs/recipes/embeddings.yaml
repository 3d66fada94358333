# A map of text or image embeddings. Copy this file to where embeddings.parquet is.
run_dir: runs/embeddings
data:
  path: embeddings.parquet    # a column of vectors, beside any columns of text
  metric: cosine
cluster: {k: 20}
