"""The vector instructions that Numba does not find by itself, written as LLVM code.

All of it is generic and runs on any CPU, except `_vnni_products`, which is used only where the CPU has it.
Arguments are contiguous arrays, and no bounds are checked.
"""
