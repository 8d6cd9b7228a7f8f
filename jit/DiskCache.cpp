#include "jit/DiskCache.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

// The linker defines this at the start of the library or program that holds this code.
extern "C" __attribute__((visibility("hidden"))) const ElfW(Ehdr) __ehdr_start; // NOLINT

using namespace llvm;

namespace despina {
namespace {

/// Eviction touches only files with this in their names, whatever else the directory holds.
constexpr StringLiteral extension = ".despina";

/// The notes of this binary. They hold its build id, which is the linker's hash of all its code.
std::string buildNotes() {
  const char *image = reinterpret_cast<const char *>(&__ehdr_start);
  ArrayRef segments(reinterpret_cast<const ElfW(Phdr) *>(image + __ehdr_start.e_phoff),
                    __ehdr_start.e_phnum);
  ElfW(Addr) base = find_if(segments, [](auto &s) { return s.p_type == PT_LOAD; })->p_vaddr;
  std::string notes;
  for (const auto &segment : segments)
    if (segment.p_type == PT_NOTE)
      notes.append(image + (segment.p_vaddr - base), segment.p_filesz);
  return notes;
}

/// An entry's first line: the format's version, and what shows that the rest is whole.
std::string headerFor(StringRef key, StringRef contents) {
  return formatv("despina-cache 1 {0} {1} {2:x-16}", key, contents.size(), xxh3_64bits(contents));
}

} // namespace

std::string DiskCache::keyFor(StringRef description) {
  static const std::string build = buildNotes();
  BLAKE3 hash;
  hash.update(build);
  hash.update(description);
  return toHex(hash.final<20>(), /*LowerCase=*/true);
}

std::string DiskCache::pathOf(StringRef key) const {
  return (directory + "/" + key + extension).str();
}

std::optional<std::string> DiskCache::read(StringRef key) const {
  if (directory.empty())
    return std::nullopt;
  std::string path = pathOf(key);
  // Volatile, so that it is not mapped: a mapped file that someone truncates kills its reader.
  auto file = MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/true,
                                    /*IsVolatile=*/true);
  if (!file)
    return std::nullopt;
  auto [header, contents] = (*file)->getBuffer().split('\n');
  if (header != headerFor(key, contents))
    return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0); // Marks it as recently used.
  return contents.str();
}

void DiskCache::write(StringRef key, StringRef contents) const {
  if (directory.empty() || sys::fs::create_directories(directory))
    return;
  std::string path = pathOf(key);
  SmallString<32> suffix;
  sys::fs::createUniquePath(".%%%%%%%%%%%%", suffix, /*MakeAbsolute=*/false);
  std::string partial = (path + suffix).str();
  std::error_code failure;
  raw_fd_ostream os(partial, failure, sys::fs::CD_CreateNew);
  if (failure)
    return;
  os << headerFor(key, contents) << '\n' << contents;
  os.close();
  if (os.has_error() || sys::fs::rename(partial, path))
    std::ignore = sys::fs::remove(partial);
  os.clear_error();

  // Listing a large cache takes longer than compiling, so it is done about once for each 32nd of
  // the limit that is written. The key serves as the dice, and processes need share no counter.
  if (xxh3_64bits(key) % (maxBytes / 32 + 1) <= contents.size())
    evictLeastRecentlyUsed();
}

void DiskCache::evictLeastRecentlyUsed() const {
  std::vector<std::tuple<sys::TimePoint<>, uint64_t, std::string>> files;
  std::error_code failure;
  for (sys::fs::directory_iterator file(directory, failure), end; file != end && !failure;
       file.increment(failure))
    if (auto status = file->status();
        status && sys::path::filename(file->path()).contains(extension))
      files.emplace_back(status->getLastModificationTime(), status->getSize(), file->path());
  sort(files, std::greater<>());
  uint64_t total = 0;
  for (const auto &[used, bytes, path] : files) {
    total += bytes;
    if (total > maxBytes)
      std::ignore = sys::fs::remove(path);
  }
}

} // namespace despina
