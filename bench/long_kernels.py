"""How compile time and memory grow with a kernel's length. Needs no GPU.

Each kernel repeats a few lines, first to about 100 lines and then to ten times as many. The figures
are despina-opt's processor time from source to PTX, and its peak memory.
"""

import argparse
import os
import subprocess
import tempfile

START = """
import despina
import despina.language as tl

@despina.jit
def kernel(x, y, h, n):
    i = tl.arange(0, 64)
    at = tl.program_id(0) * 4096 + i[:, None] * 64 + i[None, :]
    a = tl.load(x + at)
"""

# Each is four lines, in which K stands for the number of the repeat.
PIECES = {
    "arithmetic": "b = a * K + 1\nb = tl.where(b > K, b, a)\na = tl.maximum(a, b) - K\na = a * b",
    "accesses": "b = tl.load(x + at + K * n, at < n)\na += b\nc = a * K\ntl.store(y + at + K * n, c, at < n)",
    "in place": "b = tl.load(y + at + K * n)\na += b\nc = a * K\ntl.store(y + at + K * 4096, c)",
    "reductions": "b = tl.sum(a, 0)\nc = tl.max(a, 1)\na = a - b[None, :]\na = a * c[:, None] + K",
    "transposes": "b = tl.trans(a)\nb = b * K\nc = tl.load(x + at + K * 64)\na = a + b + c",
    "dots": "b = tl.load(h + at + K * 4096)\nc = a.to(tl.float16)\na = tl.dot(c, b)\na = a + K",
    "branches": "if n > K:\n    a += tl.load(x + at + K * 64)\nelse:\n    a = a * K",
    "loops": "for k in range(n):\n    b = tl.load(h + at + k * 4096 + K * 64)\n"
    "    c = tl.load(h + at + k * 8192 + K * 128)\n    a = tl.dot(b, c, a)",
}


def measure(tool: str, piece: str, repeats: int) -> tuple[float, float]:
    lines = [line for k in range(repeats) for line in piece.replace("K", str(k + 2)).splitlines()]
    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
        file.write(START + "".join(f"    {line}\n" for line in [*lines, "tl.store(y + at, a)"]))
        file.flush()
        command = [tool, file.name, "--signature=*fp32:16, *fp32:16, *fp16:16, i32:16", "--emit=ptx"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"despina-opt failed on {repeats} repeats of:\n{piece}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(PIECES))
    parser.add_argument("--tool", default="build/bin/despina-opt")
    options = parser.parse_args()
    print("| Kernel | 100 lines | 1,000 lines | Time grows |\n| --- | --- | --- | --- |")
    for kind in options.kinds:
        short, long = (measure(options.tool, PIECES[kind], repeats) for repeats in (25, 250))
        cells = [f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in (short, long)]
        print(f"| {kind} | {' | '.join(cells)} | {long[0] / short[0]:.0f}× |", flush=True)


if __name__ == "__main__":
    main()
