# The assembler for sm_90 loses a `neg` that feeds a chain of signed minima, so none is emitted there.
# RUN: despina-opt %s --signature "*i32:16" --emit ptx | FileCheck %s --implicit-check-not=neg.s32
# RUN: despina-opt %s --signature "*i16:16" --emit ptx | FileCheck %s --check-prefix SHORT --implicit-check-not=neg.s

import despina
import despina.language as tl


# CHECK: not.b32 %[[INVERTED:r[0-9]+]],
# CHECK-NEXT: add.s32 %{{r[0-9]+}}, %[[INVERTED]], 1;
# CHECK: min.s32
# SHORT: not.b16
@despina.jit
def kernel(p):
    x = tl.load(p + tl.arange(0, 1024))
    tl.store(p, tl.reduce(-x, 0, tl.minimum) + tl.reduce(x * -1, 0, tl.maximum))
