// How much the frontend accepts. Each limit is far above real use, and is there so that no input
// can exhaust the stack, the memory or the user's patience. docs/language.md lists them.

#pragma once

#include <cstddef>
#include <cstdint>

namespace despina::frontend::limits {

inline constexpr size_t sourceBytes = size_t{4} << 20;
/// The files that one kernel file imports, directly or not.
inline constexpr size_t importedFiles = 1024;
/// Brackets, prefix operators and indented blocks inside each other, in one function's text.
inline constexpr unsigned syntaxDepth = 200;
inline constexpr unsigned callDepth = 128;
/// Expressions and statements that are being evaluated at once, over all the calls in progress.
inline constexpr unsigned evaluationDepth = 1000;
/// Run-time branches and loops inside each other, after inlining.
inline constexpr unsigned regionDepth = 256;
/// Expressions and statements evaluated, and operations emitted, after inlining and unrolling.
inline constexpr uint64_t evaluationSteps = 2'000'000;
inline constexpr uint64_t operations = 250'000;
/// The trips of one unrolled loop, the items of one tuple, and the bytes of one string.
inline constexpr int64_t sequenceLength = 65'536;
/// Of an integer at compile time, with its sign.
inline constexpr unsigned integerBits = 256;
inline constexpr int64_t tileElements = int64_t{1} << 24;
inline constexpr unsigned tileRank = 32;

} // namespace despina::frontend::limits
