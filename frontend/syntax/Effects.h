// What the statements of a kernel file that are skipped might have changed, so that a kernel which
// uses such a name gets an error and never a stale value.
//
//     GAINS = [2]
//     def tune():
//         global BLOCK        BLOCK may be bound anew, since the top level names `tune`
//         BLOCK = 64
//     if FAST:
//         WIDTH = 8           WIDTH has a Skipped binding from here on
//     tune()
//     GAINS[0] = 3            a list that GAINS holds may have changed
//
// It reads tokens, since those statements are not parsed, and errs toward finding an effect.

#pragma once

#include "frontend/syntax/AST.h"
#include "frontend/syntax/Lexer.h"

namespace despina::frontend {

/// Adds to the tree's `bindings` and fills in its `disturbances`, once the file has been parsed.
void findEffects(SyntaxTree &tree, ArrayRef<Token> tokens);

} // namespace despina::frontend
