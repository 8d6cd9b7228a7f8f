// Compiles a kernel from its text and launches it, with no Python.
//
// The arrays here are on the host, so the kernel runs on the simulator. For memory from cudaMalloc
// or cuMemAlloc, write `Arg::device` in place of `Arg::host`, and it runs on the GPU.

#include <despina/Despina.h>

#include <cmath>
#include <cstdio>

constexpr const char *source = R"(
import despina
import despina.language as tl

@despina.jit
def softmax(x, out, COLUMNS: tl.constexpr):
    at = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    row = tl.load(x + at)
    e = tl.exp(row - tl.max(row))
    tl.store(out + at, e / tl.sum(e))
)";

int main() try {
  using despina::Arg;
  constexpr size_t rows = 4, columns = 300;
  std::vector<float> x(rows * columns), out(x.size());
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = std::sin(static_cast<float>(i));

  despina::Module module(source, "softmax.py");
  despina::Compiled compiled = module.launch(
      "softmax", {rows},
      {Arg::host(x.data(), x.size()), Arg::host(out.data(), out.size()), Arg::constant(columns)});

  size_t wrong = 0;
  for (size_t row = 0; row < x.size(); row += columns) {
    double total = 0;
    for (size_t i = row; i < row + columns; ++i)
      total += std::exp(x[i]);
    for (size_t i = row; i < row + columns; ++i)
      wrong += !(std::abs(out[i] * total / std::exp(x[i]) - 1) < 1e-5);
  }
  std::printf("%zu of %zu values are wrong; %u threads ran each row on the %s\n", wrong, x.size(),
              compiled.threads(), compiled.isSimulated() ? "simulator" : "GPU");
  return wrong == 0 ? 0 : 1;
} catch (const despina::Failure &failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
