// What glibc 2.28 lacks, for the wheel. LLVM's and GCC's static libraries were compiled against a
// later one, and so were the headers that Despina is compiled with. None of this is exported.

#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

/// The same moment as `deadline` on `clock`, by the wall clock.
timespec onWallClock(clockid_t clock, const timespec &deadline) {
  constexpr int64_t second = 1'000'000'000;
  timespec theirs, wall;
  clock_gettime(clock, &theirs);
  clock_gettime(CLOCK_REALTIME, &wall);
  int64_t nanoseconds = wall.tv_nsec + deadline.tv_nsec - theirs.tv_nsec + second;
  return {wall.tv_sec + deadline.tv_sec - theirs.tv_sec - 1 + nanoseconds / second,
          nanoseconds % second};
}

int statAt(int folder, const char *path, struct stat *facts, int flags) {
  return static_cast<int>(syscall(SYS_newfstatat, folder, path, facts, flags));
}

} // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-*): the names are glibc's.
extern "C" {

char __libc_single_threaded = 0;

int stat(const char *path, struct stat *facts) noexcept { return statAt(AT_FDCWD, path, facts, 0); }
int lstat(const char *path, struct stat *facts) noexcept {
  return statAt(AT_FDCWD, path, facts, AT_SYMLINK_NOFOLLOW);
}
int fstat(int file, struct stat *facts) noexcept { return statAt(file, "", facts, AT_EMPTY_PATH); }
int fstat64(int file, struct stat64 *facts) noexcept {
  return fstat(file, reinterpret_cast<struct stat *>(facts));
}

/// Only LLVM's timers ask.
struct mallinfo2 mallinfo2() noexcept { return {}; }

uint32_t arc4random() noexcept {
  uint32_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0)
    std::abort();
  return bits;
}

int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
                            const timespec *deadline) noexcept {
  timespec wall = onWallClock(clock, *deadline);
  return pthread_mutex_timedlock(mutex, &wall);
}

int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                           const timespec *deadline) {
  timespec wall = onWallClock(clock, *deadline);
  return pthread_cond_timedwait(condition, mutex, &wall);
}

} // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-*)
