// Launches that are recorded once, and then made again on other arrays in one native call.

#pragma once

#include "python/native/Versions.h"

namespace despina {

class Replay {
public:
  struct Launch {
    std::shared_ptr<Version> version;
    Call call;
  };

  /// Runs `work`, whose launch `i` must take pointers into `arrays[places[i][0]]`, and so on.
  Replay(const py::function &work, const py::tuple &arrays,
         std::vector<std::vector<unsigned>> places);

  /// The same launches, on arrays with the same types and layouts. Does nothing and gives false if
  /// they need code that has yet to be compiled, or if launches are being observed.
  bool run(const py::tuple &arrays) const;

  /// Where this thread's launches are to be noted, if anywhere.
  static inline thread_local std::vector<Launch> *recording = nullptr;

private:
  std::vector<Launch> launches; ///< With each address counted from the start of its array.
  std::vector<std::vector<unsigned>> places;
};

} // namespace despina
