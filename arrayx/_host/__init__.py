"""The compiled executor of element-wise work on the host: its kernels, its threads and its memory."""
