"""The hardware that only CUDA has. The CPU also imitates its tiles and its threads' asynchronous copies."""
