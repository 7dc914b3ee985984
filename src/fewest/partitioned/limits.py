"""How many bytes of X this process holds at once. docs/scale.md gives them to users."""

#: Stored data up to this size are simply read into memory.
IN_MEMORY = 256 << 20
#: One block that is read from disk, and one of float64 on a GPU.
BLOCK = 64 << 20
DEVICE_BLOCK = 1 << 30
#: A working set of columns is brought here if it takes no more than an eighth of X, within these limits.
LEAST_GATHERED = 32 << 20
MOST_GATHERED = 256 << 20
