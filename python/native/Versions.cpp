#include "python/native/Versions.h"

#include "python/native/Guards.h"

using namespace llvm;

namespace despina {

/// A launch may have to try each of these in turn.
constexpr size_t mostVersionsOfKey = 16;
/// More than one for each layer of a deep model.
constexpr size_t mostSetsOfObjects = 256;

Py_hash_t hashOf(py::handle object) {
  Py_hash_t hash = PyObject_Hash(object.ptr());
  if (hash == -1)
    PyErr_Clear();
  return hash;
}

std::shared_ptr<Version> Versions::select(StringRef key, ArrayRef<py::object> roots) {
  auto row = rows.find(key);
  std::shared_ptr<Version> version = row == rows.end() ? nullptr : row->second.front();
  if (!version || !areUnchanged(version->guards, roots))
    version = selectAmongAll(key, roots);
  version->lastUse = ++clock;
  return version;
}

// Guards and destructors run Python, and so other threads: nothing points into `rows` meanwhile.
std::shared_ptr<Version> Versions::selectAmongAll(StringRef key, ArrayRef<py::object> roots) {
  Row known = rows.lookup(key);
  std::string change;
  const auto *found = find_if(drop_begin(known, known.empty() ? 0 : 1),
                              [&](const auto &each) { return areUnchanged(each->guards, roots); });
  if (found == known.end())
    found = find_if(known, [&](const auto &each) {
      std::optional<std::string> own = findChange(each->guards, roots);
      change = change.empty() ? own.value_or("") : change;
      return !own;
    });
  std::shared_ptr<Version> version = found == known.end() ? std::make_shared<Version>() : *found;
  version->lastUse = ++clock;
  size_t objects = hash_combine_range(map_range(roots, hashOf));

  auto [entry, isNew] = rows.try_emplace(key);
  Row &row = entry->second;
  erase(row, version);
  row.insert(row.begin(), version);
  if (row.size() > mostVersionsOfKey) {
    Row dropped{row.pop_back_val()};
    warnOnce(change + " keeps changing");
  } else if (isNew && !roots.empty()) {
    keysOfObjects[objects].push_back(key.str());
    if (keysOfObjects.size() > mostSetsOfObjects)
      dropLeastRecent();
  }
  return version;
}

void Versions::dropLeastRecent() {
  auto lastUse = [&](const auto &entry) {
    uint64_t last = 0;
    for (StringRef key : entry.second)
      last = std::max(last, rows[key].front()->lastUse);
    return last;
  };
  auto oldest = std::ranges::min_element(keysOfObjects, {}, lastUse);
  Row dropped;
  for (StringRef key : oldest->second) {
    dropped.append(rows[key]);
    rows.erase(key);
  }
  keysOfObjects.erase(oldest);
  warnOnce("it keeps being given new objects as constants");
}

void Versions::warnOnce(const Twine &cause) {
  if (std::exchange(hasWarned, true))
    return;
  std::string message = (kernel + " is compiled again and again, because " + cause +
                         "; pass such a value as a run-time argument")
                            .str();
  if (PyErr_WarnEx(PyExc_RuntimeWarning, message.c_str(), 1) != 0)
    throw py::error_already_set();
}

int Versions::traverse(visitproc visit, void *arg) const {
  for (const auto &entry : rows)
    for (const std::shared_ptr<Version> &version : entry.second) {
      Py_VISIT(version->guards.ptr());
      for (const auto &wrapper : version->wrappers)
        Py_VISIT(wrapper.second.ptr());
    }
  return 0;
}

} // namespace despina
