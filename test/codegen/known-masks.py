# RUN: despina-opt %s --signature "*fp32:16" --num-warps 1 --emit ptx | FileCheck %s
import despina
import despina.language as tl


# Each thread holds four columns of every row, and only the last two rows need their powers.
# CHECK-COUNT-8: ex2.approx
# CHECK-NOT: {{ex2.approx|setp}}
@despina.jit
def last_rows(p):
    row = tl.arange(0, 8)[:, None]
    at = row * 128 + tl.arange(0, 128)[None, :]
    tl.store(p + at, tl.where(row >= 6, tl.exp2(tl.load(p + at)), 0))
