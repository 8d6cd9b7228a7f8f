// Branches, calls, exits and checks.

#include "runtime/sim/Builtins.h"
#include "runtime/sim/Grid.h"
#include "runtime/sim/ops/Lanewise.h"
#include "runtime/sim/ops/Rules.h"
#include "runtime/sim/ptx/Lexer.h"

namespace despina::sim {

using Fault = KernelFault::Kind;

static void decodeBranch(Decoder &d) {
  d.take("uni");
  uint64_t label = d.next().value;
  d.emit([=](Warp &warp, LaneMask lanes) { warp.branch(lanes, warp.grid.program.labels[label]); });
}

static void decodeJumpTable(Decoder &d) {
  d.require("idx");
  d.take("uni");
  Register index = d.source(Type::ofBits(32));
  std::vector<uint64_t> labels;
  for (const Operand &target : d.next().elements) {
    if (target.kind != Operand::Kind::Label)
      d.fail("takes a list of `.branchtargets`");
    labels.push_back(target.value);
  }
  d.emit([=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : Lanes(lanes))
      if (warp.get(index, lane) >= labels.size())
        return warp.fault(Fault::IllegalInstruction, lane,
                          "the index is past the end of the jump table");
    warp.jump(lanes, [&](unsigned lane) {
      return warp.grid.program.labels[labels[warp.get(index, lane)]];
    });
  });
}

static void decodeExit(Decoder &d) {
  d.emit([](Warp &warp, LaneMask lanes) { warp.exit(lanes); });
}

//===-- Calls ---------------------------------------------------------------------------------===//
// Arguments and results are `.param` variables, which live in local memory. A call copies the
// arguments to the callee's, and the return copies the results back.

static std::vector<Variable> takeVariables(Decoder &d) {
  std::vector<Variable> variables;
  if (!d.nextIs(Operand::Kind::List))
    return variables;
  for (const Operand &operand : d.next().elements) {
    if (operand.kind != Operand::Kind::Variable || operand.variable.space != Space::Local)
      d.fail("passes only `.param` variables on the simulator");
    variables.push_back(operand.variable);
  }
  return variables;
}

static void copyVariables(uint8_t *local, llvm::ArrayRef<Variable> from,
                          llvm::ArrayRef<Variable> to) {
  for (auto [source, target] : llvm::zip(from, to))
    std::copy_n(local + source.address, std::min(source.bytes, target.bytes),
                local + target.address);
}

static void emitBuiltinCall(Decoder &d, const Function &callee, const CallSite &site) {
  bool prints = callee.name == "vprintf";
  auto holdsPointer = [](const Variable &variable) { return variable.bytes == sizeof(uint64_t); };
  if (site.arguments.size() < 2 || !holdsPointer(site.arguments[0]) ||
      !holdsPointer(site.arguments[1]))
    return d.fail("gives `" + callee.name + "` the wrong arguments");
  d.emit([=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : Lanes(lanes)) {
      uint8_t *local = warp.localMemory(lane);
      std::array<uint64_t, 2> pointers = {};
      for (auto [pointer, argument] : llvm::zip(pointers, site.arguments))
        std::memcpy(&pointer, local + argument.address, sizeof(pointer));
      if (!prints)
        return failAssertion(warp, lane, pointers[0]);
      std::optional<uint32_t> count = devicePrintf(warp, lane, pointers[0], pointers[1]);
      if (!count)
        return;
      if (!site.results.empty())
        std::memcpy(local + site.results[0].address, &*count, std::min(site.results[0].bytes, 4U));
    }
  });
}

static void decodeCall(Decoder &d) {
  d.take("uni");
  CallSite site;
  site.results = takeVariables(d);
  Function *callee = d.next().function;
  site.arguments = takeVariables(d);
  if (!callee)
    return d.fail("calls only named functions on the simulator");
  callee->isCalled = true;
  if (callee->isBuiltin())
    return emitBuiltinCall(d, *callee, site);

  site.next = d.program.code.size() + 1;
  d.program.calls.push_back(site);
  d.emit([number = d.program.calls.size(), index = callee->index,
          caller = callee->caller](Warp &warp, LaneMask lanes) {
    const Program &program = warp.grid.program;
    const FunctionBody &body = program.functions[index];
    for (unsigned lane : Lanes(lanes)) {
      if (warp.get(caller, lane) != 0)
        return warp.fault(Fault::IllegalInstruction, lane,
                          "the simulator does not run recursive functions");
      warp.set(caller, lane, number);
      copyVariables(warp.localMemory(lane), program.calls[number - 1].arguments, body.parameters);
    }
    warp.jump(lanes, [&](unsigned) { return body.start; });
  });
}

static void decodeReturn(Decoder &d) {
  d.take("uni");
  const Function *parent = d.statement.parent;
  if (!parent)
    return decodeExit(d);
  d.emit([index = parent->index, caller = parent->caller](Warp &warp, LaneMask lanes) {
    const Program &program = warp.grid.program;
    warp.jump(lanes, [&](unsigned lane) {
      const CallSite &site = program.calls[warp.get(caller, lane) - 1];
      warp.set(caller, lane, 0);
      copyVariables(warp.localMemory(lane), program.functions[index].results, site.results);
      return site.next;
    });
  });
}

//===-- Checks and hints ----------------------------------------------------------------------===//

static void decodeTrap(Decoder &d) {
  d.emit([](Warp &warp, LaneMask lanes) {
    warp.fault(Fault::Assertion, firstLane(lanes), "the kernel trapped");
  });
}

/// The compiler's comments: see ptx/Lexer.h.
static void decodeAnnotation(Decoder &d) {
  if (d.take("program")) {
    Type type = Type::ofBits(32);
    std::array id = {d.source(type, Fit::OrWider), d.source(type, Fit::OrWider),
                     d.source(type, Fit::OrWider)};
    return d.emit([=](Warp &warp, LaneMask lanes) {
      unsigned lane = firstLane(lanes);
      warp.announcedProgram = {warp.get(id[0], lane), warp.get(id[1], lane), warp.get(id[2], lane)};
    });
  }
  Fault kind = d.requireOneOf({"check", "assert"}) == 0 ? Fault::Assumption : Fault::Assertion;
  Register holds = d.source(Type::predicate());
  if (!d.nextIs(Operand::Kind::String))
    return d.fail("takes a predicate and a string");
  d.emit([=, text = unquote(d.next().text)](Warp &warp, LaneMask lanes) {
    if (LaneMask failing = lanes & ~warp.predicate(holds))
      warp.fault(kind, firstLane(failing), text);
  });
}

static void decodeSleep(Decoder &d) {
  d.require("u32");
  d.source(Type::ofBits(32));
  d.emitNothing();
}

/// Launches on the simulator never overlap.
static void decodeGridDependency(Decoder &d) {
  d.requireOneOf({"wait", "launch_dependents"});
  d.requireTarget(90);
  d.emitNothing();
}

/// `setmaxnreg`: a warp that asks for more registers waits until others have given them up.
static void decodeSetRegisters(Decoder &d) {
  bool increases = d.requireOneOf({"dec", "inc"}) == 1;
  d.require("sync");
  d.require("aligned");
  d.require("u32");
  d.requireTarget(90);
  d.converge();
  int64_t count = d.immediate();
  if (count < 24 || count > 256 || count % 8 != 0)
    d.fail("takes a multiple of 8 from 24 to 256");
  d.emit([=](Warp &warp, LaneMask) {
    int64_t more = count - warp.registerAllowance;
    if (increases ? more < 0 : more > 0)
      return warp.fault(Fault::IllegalInstruction, 0,
                        "`setmaxnreg` goes the wrong way: from " +
                            llvm::Twine(warp.registerAllowance) + " registers to " +
                            llvm::Twine(count));
    if (more > warp.block.freeRegisters)
      return warp.retry();
    warp.block.freeRegisters -= more;
    warp.registerAllowance = count;
  });
}

llvm::ArrayRef<Rule> controlRules() {
  static constexpr Rule rules[] = {
      {"bra", decodeBranch},
      {"brx", decodeJumpTable},
      {"exit", decodeExit},
      {"call", decodeCall},
      {"ret", decodeReturn},
      {"trap", decodeTrap},
      {"despina", decodeAnnotation},
      {"nanosleep", decodeSleep},
      {"griddepcontrol", decodeGridDependency},
      {"setmaxnreg", decodeSetRegisters},
  };
  return rules;
}

} // namespace despina::sim
