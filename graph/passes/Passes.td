// The passes on graphs. graph/passes/Passes.cpp puts them in order.

include "mlir/Pass/PassBase.td"

class GraphPass<string name> : Pass<name, "::mlir::ModuleOp">;

def GraphSimplify : GraphPass<"graph-simplify"> {
  let summary = "Folds copies into their readers, and removes what is unused or repeated";
  let description = [{
        %t = map "copy" %x[d1, d0]                %y = map "exp" %x[1, d0]
        %y = map "exp" %t[d0, 1]            =>

    A dimension on which an op does not depend is dropped, and so is a condition that the indices
    decide. An input is read at zero along a stride of zero. A sum of products takes its two factors
    as operands, so that it may become a `dot` however it was written. A product over a
    concatenation becomes a sum of products over the pieces.
  }];
}

def GraphOnline : GraphPass<"graph-online"> {
  let summary = "Frees a sum from waiting for the maximum and the sums that scale its terms";
  let description = [{
    Where m is the maximum of s, and c depends on m but not on j:

        sum_j (exp(s[j] - m) * c) * v[j]    =>    c * sum_j exp(s[j] - m) * v[j]

    The sum is marked `peaked`. A kernel may then keep it in the loop that finds m, and multiply it
    by exp(old - new) whenever the maximum grows. Casts and other factors may stand anywhere
    between the exponential and the sum.
  }];
}

def GraphSplitReductions : GraphPass<"graph-split-reductions"> {
  let summary = "Makes a long reduction with few results into two, so that it fills the GPU";
  let description = [{
        %s = reduce "sum" %x[d0] over [65536]     %p = reduce "sum" %x[d0 * 4096 + d1] over [4096]
                                            =>    %s = reduce "sum" %p[d0] over [16]

    The order of the terms is fixed, so every call gives the same bits.
  }];
}

def GraphRefine : GraphPass<"graph-refine"> {
  let summary = "Splits dimensions until reshapes need no division";
  let description = [{
        %y = map "exp" %x[d0 floordiv 16, d0 mod 16] : [64]    =>    map "exp" %x[d0, d1] : [4, 16]

    Readers of the result are split in turn. Each variable then plays one role in each product,
    and can have a tile size of its own. A kernel joins again those that always go together.
  }];
}

def GraphOfferCopies : GraphPass<"graph-offer-copies"> {
  let summary = "Lets an input that is read many times, in short runs, be put in another order";
  let description = [{
        %y = reduce "sum" %w[d0, d2, d3], ...    =>    %v = map "cast" %w[d0, d1, d2]
                                                       %y = reduce "sum" %v[d0, d2, d3], ...

    The cast changes nothing. `graph-partition` stores it if that pays, and otherwise it is free.
  }];
}

def GraphPartition : GraphPass<"graph-partition"> {
  let summary = "Decides which tensors go through memory, and which kernel stores each";
  let description = [{
    Each tensor that is worth keeping starts with a kernel of its own. Two moves then repeat, the
    most gainful first, while the cost model predicts a gain: compute a tensor in each kernel that
    reads it, and merge two kernels that read or write the same tensor.

    A stored op gets `kernel`, a number, and unless it is an output, `reason`. With the module's
    `graph.seed`, moves are taken at random, which must not change any result.
  }];
}

def GraphChooseOrders : GraphPass<"graph-choose-orders"> {
  let summary = "Orders the dimensions of each temporary to suit the tiles that touch it";
  let description = [{
    A temporary gets `order`, its dimensions from the outermost in memory to the innermost. An
    operand of a product whose batch dimension came last, for one, is stored with that first.
  }];
}
