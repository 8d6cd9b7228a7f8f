#include "jit/Settings.h"

#include "jit/Call.h"
#include "passes/Pipeline.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <unistd.h>

using namespace llvm;

namespace despina {
namespace {

StringRef variable(const char *name) { return StringRef(std::getenv(name)).trim(); }

/// As Triton reads one.
bool flag(const char *name, bool otherwise) {
  std::string text = variable(name).lower();
  return text.empty() ? otherwise : is_contained({"1", "true", "on", "yes", "y"}, text);
}

Error reject(const char *name, StringRef found, const Twine &expected) {
  return make_error<UsageError>(Twine(name) + " holds '" + found + "', but must be " + expected);
}

Expected<DiskCache> readCache() {
  uint32_t megabytes = 1024;
  if (StringRef size = variable("DESPINA_CACHE_MB");
      !size.empty() && size.getAsInteger(10, megabytes))
    return reject("DESPINA_CACHE_MB", size, "a whole number of megabytes");
  SmallString<128> directory;
  sys::fs::expand_tilde(variable("DESPINA_CACHE_DIR"), directory);
  if (directory.empty() && sys::path::cache_directory(directory))
    sys::path::append(directory, "despina");
  return DiskCache(megabytes ? std::string(directory) : "", uint64_t{megabytes} << 20);
}

} // namespace

Expected<Settings> Settings::read() {
  Expected<DiskCache> cache = readCache();
  if (!cache)
    return cache.takeError();
  Settings settings{.cache = std::move(*cache)};

  if (StringRef name = variable("DESPINA_ARCH"); !name.empty()) {
    settings.target = Target::parse(name);
    if (!settings.target)
      return reject("DESPINA_ARCH", name, Target::choices());
  }

  if (StringRef name = variable("DESPINA_CROWDING"); !name.empty()) {
    settings.crowding = parseCrowding(name);
    if (!settings.crowding)
      return reject("DESPINA_CROWDING", name, "alone, sparse, ordinary or crowded");
  }

  SmallVector<StringRef> passes;
  SplitString(variable("DESPINA_DISABLE"), passes, ", ");
  for (StringRef pass : passes) {
    if (!is_contained(optionalPasses(), pass))
      return reject("DESPINA_DISABLE", pass, "some of: " + join(optionalPasses(), ", "));
    settings.disabled.push_back(pass.str());
  }

  if (StringRef precision = variable("DESPINA_F32_DOT"); !precision.empty()) {
    if (precision != "tf32" && precision != "float32")
      return reject("DESPINA_F32_DOT", precision, "tf32 or float32");
    settings.tf32ByDefault = precision == "tf32";
  } else if (precision = variable("TRITON_F32_DEFAULT"); !precision.empty()) {
    if (!is_contained({"ieee", "tf32", "tf32x3", "bf16x3", "bf16x6"}, precision.lower()))
      return reject("TRITON_F32_DEFAULT", precision, "ieee, tf32, tf32x3, bf16x3 or bf16x6");
    settings.tf32ByDefault = precision.equals_insensitive("tf32");
  }
  settings.debug = flag("TRITON_DEBUG", false);
  settings.fuseByDefault = flag("TRITON_DEFAULT_FP_FUSION", true);
  settings.neverFuse = flag("TRITON_FORCE_DISABLE_FP_FUSION", false);
  settings.alwaysCompile = flag("TRITON_ALWAYS_COMPILE", false);

  StringRef verify = variable("DESPINA_VERIFY");
  settings.verify = !verify.empty() && verify != "0";
  return settings;
}

void Settings::appendTo(SmallVectorImpl<char> &key) {
  for (char **entry = environ; entry && *entry; ++entry)
    if ((**entry == 'D' && std::strncmp(*entry, "DESPINA_", 8) == 0) ||
        (**entry == 'T' && std::strncmp(*entry, "TRITON_", 7) == 0))
      key.append(*entry, *entry + std::strlen(*entry) + 1);
}

} // namespace despina
