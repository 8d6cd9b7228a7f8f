#include "frontend/Embedded.h"

#include <iterator>

namespace despina::frontend {

std::string preludeText() {
  // clang-format off
  static constexpr unsigned char text[] = {
#embed <basics.py> suffix(,)
#embed <operators.py> suffix(,)
#embed <random.py> suffix(,)
#embed <reductions.py> suffix(,)
#embed <scaled_dot.py> suffix(,)
#embed <sorting.py>
  };
  // clang-format on
  return {std::begin(text), std::end(text)};
}

} // namespace despina::frontend
