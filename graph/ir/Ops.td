// The graph dialect: tensors as functions of their indices.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let cppNamespace = "::despina::graph";
  let summary = "Tensor programs, before they are cut into kernels";
  let description = [{
    An op says what one element of its result is. `d0`, `d1`, ... are that element's indices, and
    after them come the variables whose extents `over` lists. `s0`, `s1`, ... are sizes that only a
    call knows; the module's `graph.symbols` gives the least and a likely value of each.

        %y = graph.reduce "sum" %x[d0, d2], %w[d1, d2] over [64] : [s0, 32] f32

    There are no views: an operand is read at any indices. A read outside an operand gives some
    value and touches no memory, so padding is a `choose` between such a read and the fill.

    A result of type f16 or bf16 may keep the precision of f32 unless it is a `cast` or is stored.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Graph_Tensor : TypeDef<Graph_Dialect, "Result"> {
  let mnemonic = "tensor";
  let summary = "tensor, whose sizes and element type its op states";
}

def Graph_Indices : AttrDef<Graph_Dialect, "Indices"> {
  let mnemonic = "indices";
  let summary = "list of expressions in an op's variables and the module's symbols";
  let parameters = (ins ArrayRefParameter<"::mlir::AffineExpr">:$expressions);
  let hasCustomAssemblyFormat = 1;
}

class Graph_Op<string mnemonic, dag own, string format, list<Trait> traits = [Pure]>
    : Op<Graph_Dialect, mnemonic, traits> {
  let arguments = !con(own, (ins Graph_Indices:$sizes, TypeAttr:$element));
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = format # " attr-dict `:` $sizes custom<Element>($element)";
  let hasVerifier = 1;
}

defvar reads = (ins Variadic<Graph_Tensor>:$inputs, ArrayAttr:$maps);

def Graph_InputOp : Graph_Op<"input",
    (ins StrAttr:$buffer, Graph_Indices:$strides, Optional<Graph_Tensor>:$after),
    "$buffer `strides` $strides (`after` $after^)?"> {
  let summary = "A tensor in memory, which is there from the start or once `after` is done";
  let description = [{
        %x = graph.input "x" strides [64, 1] : [s0, 64] f32
  }];
}

def Graph_ConstantOp : Graph_Op<"constant", (ins AnyAttr:$value), "`(` $value `)`"> {
  let summary = "A number";
  let description = [{
        %half = graph.constant (0.5) : [] f32
  }];
}

def Graph_IndexOp : Graph_Op<"index", (ins Graph_Indices:$indices), "$indices"> {
  let summary = "An expression in the element's indices, as an integer";
  let description = [{
        %odd = graph.index [d0 * 2 + 1] : [8] i64
  }];
}

def Graph_MapOp : Graph_Op<"map", !con((ins StrAttr:$function), reads),
                           "$function custom<Reads>($inputs, $maps)"> {
  let summary = "A function, from graph/ir/Functions.cpp, of one element of each operand";
  let description = [{
        %y = graph.map "add" %x[d0, d1], %x[d1, d0] : [8, 8] f32
  }];
}

def Graph_ChooseOp : Graph_Op<"choose", !con(reads, (ins Graph_Indices:$indices)),
                              "custom<Reads>($inputs, $maps) `where` $indices"> {
  let summary = "The first operand where no expression is negative, and elsewhere the second";
  let description = [{
        %padded = graph.choose %x[d0 - 1], %zero[] where [d0 - 1, 8 - d0] : [10] f32
  }];
}

def Graph_ReduceOp : Graph_Op<"reduce",
    !con((ins StrAttr:$function), reads,
         (ins Graph_Indices:$over, OptionalAttr<Graph_Indices>:$indices, UnitAttr:$tf32,
              UnitAttr:$peaked)),
    "$function custom<Reads>($inputs, $maps) `over` $over (`where` $indices^)?"> {
  let summary = "Combines an operand, or sums the products of two, over some variables";
  let description = [{
    Terms for which an expression after `where` is negative are left out. With `tf32`, float32
    factors may keep only ten bits of fraction.

        %c = graph.reduce "sum" %a[d0, d2], %b[d2, d1] over [64] : [8, 32] f32

    With `peaked`, the last operand is no factor. It is the maximum `m` of some `s` over the same
    variables, and each term depends on it only through one factor `exp(s - m)`.
  }];
}

def Graph_ScanOp : Graph_Op<"scan", !con((ins StrAttr:$function), reads, (ins I64Attr:$value)),
                            "$function custom<Reads>($inputs, $maps) `along` $value"> {
  let summary = "Combines an operand from the start of one dimension up to each element";
  let description = [{
        %totals = graph.scan "sum" %x[d0, d1] along 1 : [8, 100] f32
  }];
}

def Graph_GatherOp : Graph_Op<"gather", !con(reads, (ins Graph_Indices:$over)),
                              "custom<Reads>($inputs, $maps) `over` $over"> {
  let summary = "Reads its first operand at variables whose values are the other operands";
  let description = [{
    A value outside its variable's extent is a fault.

        %rows = graph.gather %table[d2, d1], %ids[d0] over [1000] : [8, 64] f32
  }];
}

def Graph_StateOp : Graph_Op<"state", (ins I64Attr:$value), "$value"> {
  let summary = "What a loop's variable holds as each trip begins";
  let description = [{
    A loop has no region. Its trips are the first dimension of its tensors, and an op is inside it
    if it depends on a `state` other than through a `leave`. The number tells states apart.

        %h = graph.state 0 : [100, 8] f32
        %next = graph.map "add" %h[d0, d1], %x[d0, d1] : [100, 8] f32
        %carry = graph.carry %h[d0, d1], %start[d1], %next[d0, d1] : [100, 8] f32
        %totals = graph.leave "each" %next[d0, d1], %carry[0, 0] : [100, 8] f32
        %total = graph.leave "last" %h[0, d0], %carry[0, 0] : [8] f32
  }];
}

def Graph_CarryOp : Graph_Op<"carry", reads, "custom<Reads>($inputs, $maps)"> {
  let summary = "Gives a state its first value, and the value that each trip leaves for the next";
}

def Graph_LeaveOp : Graph_Op<"leave", !con((ins StrAttr:$function), reads),
                             "$function custom<Reads>($inputs, $maps)"> {
  let summary = "A result of the loop whose `carry` ops follow the first operand";
  let description = [{
    With `each`, it is that operand on every trip. With `last`, the operand is a state, and the
    result is what that holds once the loop has ended.
  }];
}

def Graph_OutputOp : Graph_Op<"output", !con((ins StrAttr:$buffer, Graph_Indices:$strides), reads),
                              "$buffer `strides` $strides `=` custom<Reads>($inputs, $maps)", []> {
  let summary = "Puts its operand in memory";
  let description = [{
        %done = graph.output "y" strides [1, 8] = %y[d0, d1] : [8, 32] f32
  }];
}

def Graph_ScatterOp : Graph_Op<"scatter",
    !con((ins StrAttr:$function), reads, (ins Graph_Indices:$over)),
    "$function custom<Reads>($inputs, $maps) `over` $over", []> {
  let summary = "Stores or adds its second operand in an output that nothing else uses";
  let description = [{
    The function is `copy` or `sum`. The operands after the second give the variables, as in a
    gather, and the sizes are those of the updates. An `input` after it reads the outcome.

        %done = graph.scatter "sum" %nodes[d2, d1], %edges[d0, d1], %to[d0] over [100] : [8, 64] f32
  }];
}

def Graph_CallOp : Op<Graph_Dialect, "call"> {
  let summary = "Work that the host does once its operands are done";
  let description = [{
        %fft = graph.call 3 (%done)
  }];
  let arguments = (ins I64Attr:$value, Variadic<Graph_Tensor>:$inputs);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$value `(` $inputs `)` attr-dict";
}
