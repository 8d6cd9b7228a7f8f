# Shapes, axes and indices that make no tile.
# RUN: not despina-opt %s --each-kernel --signature "*fp32, i32" 2>&1 \
# RUN:   | FileCheck %s --implicit-check-not=func.func

import despina
import despina.language as tl


@despina.jit
def _first(*values):
    return values[0]


@despina.jit
def _ratio(a, b):
    return a / b


@despina.jit
def _through_tile(a, b):
    return tl.sum(tl.join(a, b))


@despina.jit
def _clear(p):
    tl.store(p, 0)
    return 0


@despina.jit
def run_time_size(p, n):
    # CHECK: :[[@LINE+2]]:18: error: 'end' of 'arange' must be a compile-time integer, but it is an int32
    # CHECK: note: its value is known only at run time; if it comes from a parameter, annotate that with ':
    tl.arange(0, n)


@despina.jit
def empty_range(p, n):
    # CHECK: :[[@LINE+1]]:18: error: 'end' of 'arange' must be greater than the start, 4, but it is the
    tl.arange(4, 4)


@despina.jit
def range_past_int32(p, n):
    # CHECK: :[[@LINE+1]]:5: error: the values of 'arange' must fit in int32
    tl.arange(2**31 - 2, 2**31 + 2)


@despina.jit
def zero_extent(p, n):
    # CHECK: :[[@LINE+1]]:5: error: a tile's extents must be positive, but its shape would be 4x0
    tl.zeros((4, 0), tl.float32)


@despina.jit
def tile_as_fill(p, n):
    # CHECK: :[[@LINE+1]]:19: error: 'value' of 'full' must be a scalar, but it is a 4-element int32 tile
    tl.full((4,), tl.arange(0, 4), tl.int32)


@despina.jit
def no_such_axis(p, n):
    # CHECK: :[[@LINE+1]]:5: error: there is no axis 1 in a tile of rank 1
    tl.sum(tl.arange(0, 4), 1)


@despina.jit
def no_such_axis_for_indices(p, n):
    # CHECK: :[[@LINE+1]]:5: error: there is no axis -2 in a tile of rank 1
    tl.argmax(tl.arange(0, 4), -2)


@despina.jit
def grid_axis(p, n):
    # CHECK: :[[@LINE+1]]:19: error: 'axis' of 'program_id' must be 0, 1 or 2, but it is the integer 3
    tl.program_id(3)


@despina.jit
def reshape_size(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot reshape a 6-element int32 tile to 4x2
    # CHECK: note: the one has 6 elements and the other 8
    tl.arange(0, 6).reshape(4, 2)


@despina.jit
def item_of_many(p, n):
    # CHECK: :[[@LINE+1]]:5: error: 'input' of 'item' must be a tile of one element, but it is a 2-element
    tl.arange(0, 2).item()


@despina.jit
def repeated_axis(p, n):
    # CHECK: :[[@LINE+1]]:37: error: 'axis' of 'expand_dims' must be distinct axes, but it is the tuple (0, 0)
    tl.expand_dims(tl.arange(0, 2), (0, 0))


@despina.jit
def not_a_permutation(p, n):
    # CHECK: :[[@LINE+1]]:5: error: 'dims' of 'permute' must be a permutation of the 2 axes, but it is the
    tl.zeros((2, 3), tl.int32).permute(0, 0)


@despina.jit
def transposed_vector(p, n):
    # CHECK: :[[@LINE+1]]:14: error: 'input' of 'trans' must be a tile with two axes or more, but it is a
    tl.trans(tl.arange(0, 2))


@despina.jit
def cat_types(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot put a 2-element int32 tile and a 2-element float32 tile together
    # CHECK: note: their types differ; cast one with '.to'
    tl.cat(tl.arange(0, 2), tl.zeros((2,), tl.float32))


@despina.jit
def cat_shapes(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot put a 2x3 int32 tile and a 2x4 int32 tile together
    # CHECK: note: their shapes may differ only along axis 0
    tl.cat(tl.zeros((2, 3), tl.int32), tl.zeros((2, 4), tl.int32))


@despina.jit
def split_of_three(p, n):
    # CHECK: :[[@LINE+1]]:14: error: 'a' of 'split' must be a tile whose last extent is 2, but it is a
    tl.split(tl.arange(0, 3))


@despina.jit
def gather_shape(p, n):
    # CHECK: :[[@LINE+1]]:43: error: 'index' of 'gather' must be integers, shaped 2x3 except along axis 0, but
    tl.gather(tl.zeros((2, 3), tl.int32), tl.zeros((4, 4), tl.int32), 0)


@despina.jit
def index_out_of_range(p, n):
    # CHECK: :[[@LINE+1]]:5: error: index 4 is out of range for a length of 4
    tl.arange(0, 4)[4]


@despina.jit
def empty_slice(p, n):
    # CHECK: :[[@LINE+1]]:5: error: this slice is empty, and a tile cannot be
    tl.arange(0, 4)[3:1]


@despina.jit
def zero_step(p, n):
    # CHECK: :[[@LINE+1]]:5: error: the step must not be zero
    tl.arange(0, 4)[::0]


@despina.jit
def too_many_indices(p, n):
    # CHECK: :[[@LINE+1]]:5: error: too many indices for a 4-element int32 tile
    tl.arange(0, 4)[0, 0]


@despina.jit
def too_many_kept(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot take the top 5 of 4 elements
    tl.topk(tl.arange(0, 4), 5)


@despina.jit
def sorted_scalar(p, n):
    # CHECK: :[[@LINE+1]]:5: error: only a tile of numbers can be sorted, not int32[]
    tl.sort(n)


@despina.jit
def histogram_of_floats(p, n):
    # CHECK: :[[@LINE+1]]:18: error: 'input' of 'histogram' must be a vector of integers, but it is a
    tl.histogram(tl.zeros((4,), tl.float32), 4)


@despina.jit
def hint_for_each_axis(p, n):
    # CHECK: :[[@LINE+1]]:48: error: 'values' of 'multiple_of' must be a positive integer for each axis of the
    tl.multiple_of(tl.zeros((4, 4), tl.int32), 16)


@despina.jit
def reduce_shapes(p, n):
    # CHECK: :[[@LINE+1]]:15: error: 'input' of 'reduce' must be tiles of one shape, but it is a tuple (a
    tl.reduce((tl.arange(0, 2), tl.arange(0, 4)), 0, _first)


@despina.jit
def combiner_count(p, n):
    # CHECK: :[[@LINE+1]]:54: error: the combiner must return one value for each of 2 inputs, but it returns
    tl.reduce((tl.arange(0, 2), tl.arange(0, 2)), 0, _first)


@despina.jit
def combiner_type(p, n):
    # CHECK: :[[@LINE+1]]:35: error: the combiner must return a scalar of its input's type, int32, but it
    tl.reduce(tl.arange(0, 2), 0, _ratio)


@despina.jit
def combiner_with_tiles(p, n):
    # CHECK: :[[@LINE+1]]:35: error: a combiner works on scalars alone, and cannot write to memory
    tl.reduce(tl.arange(0, 2), 0, _through_tile)


@despina.jit
def mapped_store(p, n):
    # CHECK: :[[@LINE+1]]:24: error: the function may only compute, load and assert, on scalars
    tl.map_elementwise(_clear, p + tl.arange(0, 4))


@despina.jit
def mapped_pack(p, n):
    # CHECK: :[[@LINE+1]]:49: error: 'pack' of 'map_elementwise' must be a divisor of the number of elements,
    tl.map_elementwise(_first, tl.arange(0, 3), pack=2)


@despina.jit
def mapped_results(p, n):
    # CHECK: :[[@LINE+1]]:24: error: the function must return 2 values for each result
    tl.map_elementwise(_first, tl.arange(0, 4), pack=2)
