"""Raw ctypes prototypes of vendors' libraries, one library a file. Each is loaded at first use."""
