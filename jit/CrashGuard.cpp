#include "jit/CrashGuard.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/ErrorHandling.h"

#include <csetjmp>
#include <csignal>
#include <cstring>
#include <mutex>

// LLVM's CrashRecoveryContext is not used because it handles signals on the stack that faulted, so
// it cannot survive runaway recursion, and because it swallows the faults of other threads, which
// Python's faulthandler and the like expect to see.

namespace despina {
namespace {

constexpr std::array faults = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT};

struct Guard {
  sigjmp_buf exit;
  std::string fatalError;
};

thread_local Guard *current = nullptr;

std::mutex mutex;
unsigned guardedThreads = 0;
std::array<struct sigaction, NSIG> displaced;

void onSignal(int signal, siginfo_t *info, void *state) {
  if (current)
    siglongjmp(current->exit, signal);
  // Another thread's fault goes to whoever had the signal before.
  const struct sigaction &previous = displaced[signal];
  if (previous.sa_flags & SA_SIGINFO)
    return previous.sa_sigaction(signal, info, state);
  sigaction(signal, &previous, nullptr);
  raise(signal);
}

void onFatalError(void *, const char *reason, bool) {
  if (!current) {
    llvm::errs() << "LLVM ERROR: " << reason << '\n';
    return;
  }
  current->fatalError = reason;
  siglongjmp(current->exit, SIGABRT);
}

/// The handlers are in place only while some thread is guarded.
void enter() {
  std::scoped_lock lock(mutex);
  if (guardedThreads++ > 0)
    return;
  struct sigaction action = {};
  action.sa_sigaction = onSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (int signal : faults)
    sigaction(signal, &action, &displaced[signal]);
  llvm::install_fatal_error_handler(onFatalError);
}

void leave() {
  std::scoped_lock lock(mutex);
  if (--guardedThreads > 0)
    return;
  for (int signal : faults)
    sigaction(signal, &displaced[signal], nullptr);
  llvm::remove_fatal_error_handler();
}

} // namespace

std::optional<std::string> runGuarded(llvm::function_ref<void()> work) {
  std::vector<char> handlerStack(size_t{64} << 10);
  stack_t ours = {.ss_sp = handlerStack.data(), .ss_size = handlerStack.size()}, theirs;
  sigaltstack(&ours, &theirs);
  auto guard = std::make_unique<Guard>();
  Guard *outer = std::exchange(current, guard.get());
  enter();
  llvm::scope_exit restore([&] {
    leave();
    current = outer;
    sigaltstack(&theirs, nullptr);
  });

  int signal = sigsetjmp(guard->exit, /*savemask=*/1);
  if (signal == 0) {
    work();
    return std::nullopt;
  }
  return guard->fatalError.empty() ? strsignal(signal) : guard->fatalError;
}

} // namespace despina
