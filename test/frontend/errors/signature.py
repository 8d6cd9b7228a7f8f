# Signatures that cannot be read, or do not fit the kernel.
# RUN: not despina-opt %s --signature "*f32, 8" 2>&1 | FileCheck %s --check-prefix TYPE
# RUN: not despina-opt %s --signature "*fp32:12, 8" 2>&1 | FileCheck %s --check-prefix HINT
# RUN: not despina-opt %s --signature "*fp32 8" 2>&1 | FileCheck %s --check-prefix COMMA
# RUN: not despina-opt %s --signature "*fp32, 'relu" 2>&1 | FileCheck %s --check-prefix QUOTE
# RUN: not despina-opt %s --signature "tensordesc<fp16[x]>, 8" 2>&1 | FileCheck %s --check-prefix EXTENT
# RUN: not despina-opt %s --signature "*fp32" 2>&1 | FileCheck %s --check-prefix FEW
# RUN: not despina-opt %s --signature "*fp32, 8, 8" 2>&1 | FileCheck %s --check-prefix MANY
# RUN: not despina-opt %s --signature "*fp32, i32" 2>&1 | FileCheck %s --check-prefix CONSTEXPR
# RUN: not despina-opt %s --kernel clean 2>&1 | FileCheck %s --check-prefix NAME

# TYPE: <signature>:1:1: error: expected a type such as '*fp32' or 'i32', or a constant
# TYPE: did you mean '*fp32'?
# HINT: <signature>:1:7: error: an integer or a pointer may be followed by ':' and a power of two
# COMMA: <signature>:1:7: error: expected ','
# QUOTE: error: this string is never closed
# EXTENT: error: expected an extent
# FEW: error: 'clear' needs a value for 'N'
# MANY: error: 'clear' has 2 parameters, but is given 3 arguments
# CONSTEXPR: error: 'N' is a constexpr, so it needs a value and not the type i32
# NAME: error: there is no kernel named 'clean'
# NAME-NEXT: note: its kernels are clear

import despina
import despina.language as tl


@despina.jit
def clear(p, N: tl.constexpr):
    tl.store(p + tl.arange(0, N), 0)
