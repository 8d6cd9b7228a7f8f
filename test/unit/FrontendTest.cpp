// Kernel files that are too large or too deep to keep as lit tests, and their encodings.

#include "frontend/Frontend.h"
#include "ir/Options.h"

#include "mlir/IR/Verifier.h"

#include <gtest/gtest.h>

using namespace despina;
using llvm::StringRef;

namespace {

/// The kernel's IR without its locations, or the error.
std::string compileFile(StringRef text) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto file = KernelFile::parse(text, "k.py");
  if (!file)
    return llvm::toString(file.takeError());
  auto module = (*file)->compile(context, "", "*i32, i32", KernelOptions());
  if (!module)
    return llvm::toString(module.takeError());
  EXPECT_TRUE(mlir::succeeded(mlir::verify(**module)));
  std::string printed;
  llvm::raw_string_ostream os(printed);
  (*module)->print(os);
  return printed;
}

std::string kernel(const std::string &body) {
  return "import despina.language as tl\n@jit\ndef kernel(p, n):\n" + body + "\n";
}

std::string times(StringRef text, size_t count) {
  std::string result;
  while (count-- > 0)
    result += text;
  return result;
}

void expectError(const std::string &file, StringRef words) {
  std::string result = compileFile(file);
  EXPECT_TRUE(StringRef(result).contains(words)) << result.substr(0, 400);
  EXPECT_LT(result.size(), 5000U);
}

TEST(Frontend, RefusesTextThatNestsTooDeeply) {
  constexpr size_t many = 50'000;
  for (const std::string &expression :
       {times("(", many) + "n" + times(")", many), times("[", many) + times("]", many),
        times("-", many) + "n", times("not ", many) + "n", times("n ** ", many) + "n",
        times("n if n else ", many) + "n", times("lambda: ", many) + "n",
        times("f(", many) + times(")", many), times("f'{", many) + "n" + times("}'", many),
        "[n " + times("for n in n ", many) + "]",
        "[n for " + times("(", many) + "n" + times(")", many) + " in n]"})
    expectError(kernel(" x = " + expression), "nested more than 200 deep");

  std::string blocks;
  for (size_t depth = 1; depth < 300; ++depth)
    blocks += times(" ", depth) + "if n:\n";
  expectError(kernel(blocks), "nested more than 200 deep");
}

TEST(Frontend, RefusesChainsThatEvaluateTooDeeply) {
  constexpr size_t many = 20'000;
  expectError(kernel(" x = n" + times(".value", many)), "nested more than 1000 deep");
  expectError(kernel(" if 0: pass\n" + times(" elif 0: pass\n", many)), "nested more than 1000");
  expectError("A = 0\n" + times("A = A + 1\n", many) + kernel(" x = A"), "nested more than 1000");
  expectError(kernel(times(" n = slice(n)\n", many)), "nested more than 200 deep");
  expectError(kernel(times(" if n: return\n", many)), "nested more than 256 deep");
}

TEST(Frontend, RefusesOversizedSource) {
  expectError(kernel(times(" # a comment\n", 400'000)), "longer than the limit of 4194304 bytes");
  expectError(kernel(" x = " + times("1,", 600'000)), "more than the limit of 1048576 tokens");
  expectError(kernel(" x = " + times("9", 100)), "needs more than 256 bits");
  expectError(kernel(" x = " + times("9", 100'000)), "too many digits");
}

TEST(Frontend, TakesLongKernels) {
  constexpr size_t many = 5'000;
  std::string branches;
  for (size_t i = 0; i < many; ++i)
    branches += " x" + std::to_string(i) + " = n\n if n: n += n\n";
  EXPECT_EQ(StringRef(compileFile(kernel(branches + " tl.store(p, n)"))).count("scf.if"), many);
  std::string sum = kernel(" tl.store(p, n" + times(" + n", many) + ")");
  EXPECT_EQ(StringRef(compileFile(sum)).count("arith.addi"), many);
}

TEST(Frontend, ReadsFilesAsPeopleSaveThem) {
  std::string plain = kernel("    größe = n + \\\n 1 # é\n    if n:\n        tl.store(p, größe)");
  std::string want = compileFile(plain);
  ASSERT_TRUE(StringRef(want).contains("tile.store"));
  auto replaced = [&](StringRef from, StringRef to) {
    return llvm::join(llvm::split(plain, from), to);
  };
  for (const std::string &saved :
       {replaced("\n", "\r\n"), replaced("\n", "\r"), replaced("    ", "\t"), replaced("é", "\xE9"),
        "\xEF\xBB\xBF" + plain, StringRef(plain).rtrim().str(), plain + "\n\f\n  \n"})
    EXPECT_EQ(compileFile(saved), want);

  expectError(replaced("öß", "\xF6\xDF"), "k.py:4:7: error: the source is not UTF-8");
  expectError(std::string("\xFF\xFEi\0m\0", 6), "save the file as UTF-8");
  expectError(replaced("n +", "n\u00A0+"), "invalid character '\u00A0' (U+00A0)");
}

} // namespace
