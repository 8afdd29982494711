"""Reading and writing image files: JPEG by nvJPEG on an NVIDIA GPU, and all else by Pillow."""
