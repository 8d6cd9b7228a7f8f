// Parses any bytes as a kernel file, and as one function, and renders the error if there is one.

#include "frontend/syntax/Parser.h"

using namespace despina::frontend;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  StringRef text(reinterpret_cast<const char *>(data), size);
  Diagnostic diagnostic;
  SyntaxTree file(text, "file.py");
  if (failed(Parser::parseFile(file, diagnostic)))
    llvm::consumeError(diagnostic.toError());
  SyntaxTree function(text.substr(text.find("def ")), "function.py");
  if (failed(Parser::parseFunction(function, diagnostic)))
    llvm::consumeError(diagnostic.toError());
  return 0;
}
