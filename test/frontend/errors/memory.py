# Accesses that cannot be made.
# RUN: not despina-opt %s --each-kernel --signature "*fp32, i32" 2>&1 \
# RUN:   | FileCheck %s --implicit-check-not=func.func

import despina
import despina.language as tl


@despina.jit
def not_a_pointer(p, n):
    # CHECK: :[[@LINE+1]]:13: error: 'pointer' of 'load' must be a pointer or a tile of pointers, but it is an
    tl.load(n)


@despina.jit
def integer_mask(p, n):
    # CHECK: :[[@LINE+2]]:16: error: 'mask' of 'load' must be boolean, but it is an int32 scalar
    # CHECK: note: make one with a comparison, such as 'x != 0'
    tl.load(p, mask=n)


@despina.jit
def tile_mask_for_scalar(p, n):
    # CHECK: :[[@LINE+1]]:16: error: 'mask' of 'load' must be a scalar, as the pointer is, but it is a
    tl.load(p, mask=tl.arange(0, 4) < n)


@despina.jit
def tile_value_for_scalar(p, n):
    # CHECK: :[[@LINE+1]]:17: error: 'value' of 'store' must be a scalar, as the pointer is, but it is a
    tl.store(p, tl.arange(0, 4))


@despina.jit
def value_wider_than_pointers(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot broadcast a 2x4 float32 tile to the shape 4
    tl.store(p + tl.arange(0, 4), tl.zeros((2, 4), tl.float32))


@despina.jit
def other_without_mask(p, n):
    # CHECK: :[[@LINE+1]]:16: error: 'other' has no effect without a mask
    tl.load(p, other=1.0)


@despina.jit
def unknown_option(p, n):
    # CHECK: :[[@LINE+1]]:16: error: 'cache_modifier' of 'load' must be one of '.ca', '.cg', '.cs', '.cv', but
    tl.load(p, cache_modifier=".wb")


@despina.jit
def boundary_check_of_tile(p, n):
    # CHECK: :[[@LINE+1]]:16: error: 'boundary_check' is for block pointers; use a mask
    tl.load(p, boundary_check=(0,))


@despina.jit
def padding_of_tile(p, n):
    # CHECK: :[[@LINE+1]]:16: error: 'padding_option' is for block pointers; use 'other'
    tl.load(p, padding_option="nan")


@despina.jit
def mask_of_block(p, n):
    # CHECK: :[[@LINE+1]]:65: error: a block pointer takes 'boundary_check' in place of a mask
    tl.load(tl.make_block_ptr(p, (n,), (1,), (0,), (8,), (0,)), mask=n > 0)


@despina.jit
def unused_advance(p, n):
    # CHECK: :[[@LINE+2]]:5: error: the result of 'advance' is not used
    # CHECK: note: it returns a new block pointer, and leaves the old one as it was
    tl.advance(tl.make_block_ptr(p, (n,), (1,), (0,), (8,), (0,)), (8,))


@despina.jit
def advance_of_pointer(p, n):
    # CHECK: :[[@LINE+1]]:16: error: 'base' of 'advance' must be a block pointer, but it is a pointer<float32>
    tl.advance(p, (8,))


@despina.jit
def strides_for_each_axis(p, n):
    # CHECK: :[[@LINE+1]]:34: error: 'strides' of 'make_block_ptr' must be one integer for each of 2 axes, but
    tl.make_block_ptr(p, (n, n), (1,), (0, 0), (8, 8), (1, 0))


@despina.jit
def order_of_block(p, n):
    # CHECK: :[[@LINE+1]]:50: error: 'order' of 'make_block_ptr' must be a permutation of the 1 axes, but it
    tl.make_block_ptr(p, (n,), (1,), (0,), (8,), (1,))


@despina.jit
def nan_for_integers(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot pad a block of int32 with NaN
    tl.make_tensor_descriptor(p.to(tl.pi32_t), [n], [1], [8], "nan")


@despina.jit
def descriptor_value(p, n):
    # CHECK: :[[@LINE+1]]:60: error: 'value' of 'store' must be a tile of shape 8, but it is a 4-element
    tl.make_tensor_descriptor(p, [n], [1], [8]).store([0], tl.zeros((4,), tl.float32))


@despina.jit
def gather_of_blocks(p, n):
    # CHECK: :[[@LINE+1]]:5: error: 'self' of 'gather' must be a descriptor whose block is one row, but it is
    tl.make_tensor_descriptor(p, [n, n], [n, 1], [8, 8]).gather(tl.arange(0, 8), 0)


@despina.jit
def constant_pointer(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot write through a pointer that is marked tl.const
    tl.store(p.to(tl.pointer_type(tl.float32, const=True)), 0)


@despina.jit
def atomic_on_bytes(p, n):
    # CHECK: :[[@LINE+2]]:5: error: there is no atomic 'add' for int8
    # CHECK: note: atomics take 32-bit and 64-bit numbers, and 'add', 'max' and 'min' also 16-bit floats
    tl.atomic_add(p.to(tl.pointer_type(tl.int8)), 1)


@despina.jit
def atomic_bits_of_floats(p, n):
    # CHECK: :[[@LINE+1]]:5: error: atomic 'xor' takes integers, not float32
    tl.atomic_xor(p, 1)


@despina.jit
def assembly_pack(p, n):
    # CHECK: :[[@LINE+1]]:79: error: 'pack' of 'inline_asm_elementwise' must be from 1 to 64, but it is the
    tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [n], tl.int32, True, 0)


@despina.jit
def swap_of_bytes(p, n):
    # CHECK: :[[@LINE+1]]:19: error: 'pointer' of 'atomic_cas' must be a pointer to 16-bit, 32-bit or 64-bit
    tl.atomic_cas(p.to(tl.pointer_type(tl.int8)), 0, 1)
