"""The two ways in which pixels are resampled, resizing and warping, on each kind of device."""
