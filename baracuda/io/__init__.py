"""Files to and from device memory: raw bytes, safetensors, CSV and Parquet."""
