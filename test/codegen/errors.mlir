// RUN: despina-opt %s --split-input-file --passes "" --emit ptx --verify-diagnostics

// expected-error @below {{libdevice has no function '__nv_nothing'}}
func.func @unknown(%x: f32) {
  %y = tile.extern "__nv_nothing"(%x) : (f32) -> f32
  return
}

// -----

// expected-error @below {{libdevice has no function '__nv_sinf' of these argument and result types}}
func.func @mistyped(%x: i32) {
  %y = tile.extern "__nv_sinf"(%x) : (i32) -> f32
  return
}

// -----

func.func @too_few(%x: f32) {
  // expected-error @below {{expected constraints for 1 outputs and then 1 inputs, but found "=r"}}
  %y = tile.inline_asm "mov.b32 $0, $1;", "=r" (%x) {pack = 1 : i32} : (f32) -> f32
  return
}

// -----

func.func @too_narrow(%x: f64) {
  // expected-error @below {{constraint 1 of "=r,r" must name a register of at least 64 bits}}
  %y = tile.inline_asm "mov.b32 $0, $1;", "=r,r" (%x) {pack = 1 : i32} : (f64) -> f32
  return
}

// -----

func.func @no_such_operand(%x: f32) {
  // expected-error @below {{the assembly names $2, but has 2 operands}}
  %y = tile.inline_asm "mov.b32 $0, $2;", "=r,r" (%x) {pack = 1 : i32} : (f32) -> f32
  return
}

// -----

func.func @bytes(%p: !tile.ptr<i8>, %x: i8) {
  // expected-error @below {{an atomic needs elements of 16, 32 or 64 bits}}
  %old = tile.atomic add relaxed gpu %p, %x : !tile.ptr<i8>
  return
}

// -----

func.func @not_laid_out() {
  // expected-error @below {{cannot generate code for a tile that has no layout}}
  %i = tile.range 0 : tensor<8xi32>
  return
}
