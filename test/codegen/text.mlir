// Whatever the user calls a kernel or a file, or writes in a message, stays text.
// RUN: despina-opt %s --passes "" --check-assertions --emit ptx > %t.ptx
// RUN: FileCheck %s < %t.ptx
// RUN: %ptxas -arch sm_90a %t.ptx -o %t.cubin

// CHECK: .entry kernel$grC3B6C39Fe(
// CHECK: // despina.{{[a-z]+}} %p{{[0-9]+}}, "{{.*}}\042\012trap; \0440 %s";
// CHECK: __assertfail
// CHECK: vprintf
func.func @"gr\C3\B6\C3\9Fe"(%holds: i1, %x: f16) {
  tile.assert %holds, "\22\0Atrap; $0 %s" : i1 loc("d\C3\A9j\C3\A0 \22vu\22\\.py":3:1)
  tile.print "%n%s: " (%x : f16) {is_signed = array<i1: true>}
  return
}
