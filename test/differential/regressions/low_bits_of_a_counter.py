"""What is known of a carried value's bits on the first trip does not hold on the others."""

import despina
import despina.language as tl


@despina.jit
def kernel(steps, out, n):
    lane = tl.arange(0, 256)
    carried = tl.full((), 0, tl.int32)
    for i in range(n):
        place = out + i * 768 + lane
        tl.store(place, (carried + lane) // 256 + (i + lane) % 256)
        tl.store(place + 256, (carried + lane) ^ 128 | (i + lane) >> 7)
        tl.store(place + 512, (carried + lane + 2147483000).to(tl.int64) + (i + lane < 128))
        carried += tl.load(steps + i) * 9


LAUNCH = {"arguments": {"steps": {"dtype": "int32", "fill": "index"}, "out": {"dtype": "int64"}, "n": 6}}
