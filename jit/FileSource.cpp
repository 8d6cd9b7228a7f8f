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
  if (path != file.path)
    return "";
  StringRef rest = file.text;
  for (unsigned skipped = 1; skipped < number && !rest.empty(); ++skipped)
    rest = rest.split('\n').second;
  return rest.split('\n').first.rtrim().str();
}

} // namespace despina
