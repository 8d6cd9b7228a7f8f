# An error shows its place, its line, a caret, its notes and the calls that led there.
# RUN: not despina-opt %s --signature "*fp16" 2>&1 | FileCheck %s --strict-whitespace

import despina
import despina.language as tl


@despina.jit
def scores(q, k):
    größe = tl.dot(q, k)
    return größe


@despina.jit
def attend(q):
    return tl.softmax(scores(q, q))


@despina.jit
def kernel(p):
    attend(tl.zeros((64, 32), tl.float16))


# CHECK:display.py:10:13: error: cannot multiply a 64x32 tile by a 64x32 tile
# CHECK-NEXT:{{^}}    größe = tl.dot(q, k)
# CHECK-NEXT:{{^}}            ^~~~~~~~~~~~{{$}}
# CHECK-NEXT:note: the inner sizes 32 and 64 differ
# CHECK-NEXT:display.py:16:23: note: in the call of 'scores'
# CHECK-NEXT:{{^}}    return tl.softmax(scores(q, q))
# CHECK-NEXT:{{^}}                      ^~~~~~~~~~~~{{$}}
# CHECK-NEXT:display.py:21:5: note: in the call of 'attend'
