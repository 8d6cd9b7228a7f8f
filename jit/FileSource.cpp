#include "jit/FileSource.h"

using namespace llvm;

namespace despina {

Expected<SourceFile> SourceFile::parse(std::string text, std::string path) {
  SourceFile file{std::move(text), std::move(path), nullptr};
  if (Error error = KernelFile::parse(file.text, file.path).moveInto(file.parsed))
    return error;
  return file;
}

std::string FileSource::line(StringRef path, unsigned number) {
  return file.parsed->line(path, number);
}

} // namespace despina
