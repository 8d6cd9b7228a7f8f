#include "graph/ir/Functions.h"

namespace despina::graph {
namespace {

using enum Precedence;

constexpr Function kFunctions[] = {
    // These three are written as a change of type. Only `cast` must round.
    {"copy", 1, "$0", Primary, 0},
    {"convert", 1, "$0", Primary, 0},
    {"cast", 1, "$0"},

    {"add", 2, "$0 + $1", Add},
    {"sub", 2, "$0 - $1", Add},
    {"mul", 2, "$0 * $1", Multiply},
    {"neg", 1, "-$0", Prefix, 0},
    {"abs", 1, "tl.abs($0)", Primary, 0},
    {"div", 2, "tl.div_rn($0, $1)", Primary, 10, 1},
    {"quick_div", 2, "$0 / $1", Multiply, 4, 1},
    {"trunc_div", 2, "$0 // $1", Multiply, 20, 1},
    {"fmod", 2, "$0 % $1", Multiply, 20, 1, true},
    {"max", 2, "tl.maximum($0, $1, tl.PropagateNan.ALL)"},
    {"min", 2, "tl.minimum($0, $1, tl.PropagateNan.ALL)"},
    {"fmax", 2, "tl.maximum($0, $1)"},
    {"fmin", 2, "tl.minimum($0, $1)"},
    {"where", 3, "tl.where($0, $1, $2)"},

    {"and", 2, "$0 & $1", And},
    {"or", 2, "$0 | $1", Or},
    {"xor", 2, "$0 ^ $1", Xor},
    {"not", 1, "~$0", Prefix},
    {"shl", 2, "$0 << $1", Shift},
    {"shr", 2, "$0 >> $1", Shift},
    {"eq", 2, "$0 == $1", Compare, 1, 0, true},
    {"ne", 2, "$0 != $1", Compare, 1, 0, true},
    {"lt", 2, "$0 < $1", Compare, 1, 0, true},
    {"le", 2, "$0 <= $1", Compare, 1, 0, true},
    {"gt", 2, "$0 > $1", Compare, 1, 0, true},
    {"ge", 2, "$0 >= $1", Compare, 1, 0, true},

    {"floor", 1, "tl.floor($0)", Primary, 1, 1, true},
    {"ceil", 1, "tl.ceil($0)", Primary, 1, 1, true},
    {"trunc", 1, "libdevice.trunc($0)", Primary, 1, 1, true},
    {"round", 1, "libdevice.rint($0)", Primary, 1, 1, true},
    {"copysign", 2, "libdevice.copysign($0, $1)"},

    {"exp", 1, "tl.exp($0)", Primary, 5, 1},
    // For float32 terms of a sum that also holds a 1, where subnormals do not count.
    {"quick_exp", 1, "tl.exp2(1.4426950408889634 * ($0))", Primary, 2, 1},
    {"exp2", 1, "libdevice.exp2($0)", Primary, 4, 1},
    {"expm1", 1, "libdevice.expm1($0)", Primary, 22, 1},
    {"log", 1, "tl.log($0)", Primary, 22},
    {"log2", 1, "tl.log2($0)", Primary, 24},
    {"log10", 1, "libdevice.log10($0)", Primary, 24},
    {"log1p", 1, "libdevice.log1p($0)", Primary, 26},
    {"pow", 2, "libdevice.pow($0, $1)", Primary, 70, 2},
    {"sqrt", 1, "tl.sqrt_rn($0)", Primary, 8, 1},
    {"rsqrt", 1, "libdevice.rsqrt($0)", Primary, 4, 1},
    {"sigmoid", 1, "tl.sigmoid($0)", Primary, 6, 2},
    {"sin", 1, "tl.sin($0)", Primary, 30},
    {"cos", 1, "tl.cos($0)", Primary, 30},
    {"tan", 1, "libdevice.tan($0)", Primary, 36, 1},
    {"asin", 1, "libdevice.asin($0)", Primary, 24, 1},
    {"acos", 1, "libdevice.acos($0)", Primary, 24, 1},
    {"atan", 1, "libdevice.atan($0)", Primary, 24, 1},
    {"atan2", 2, "libdevice.atan2($0, $1)", Primary, 44, 2},
    {"sinh", 1, "libdevice.sinh($0)", Primary, 26, 2},
    {"cosh", 1, "libdevice.cosh($0)", Primary, 16, 2},
    {"tanh", 1, "libdevice.tanh($0)", Primary, 18, 2},
    {"asinh", 1, "libdevice.asinh($0)", Primary, 44, 2},
    {"acosh", 1, "libdevice.acosh($0)", Primary, 44, 2},
    {"atanh", 1, "libdevice.atanh($0)", Primary, 40, 1},
    {"hypot", 2, "libdevice.hypot($0, $1)", Primary, 24, 1},
    {"erf", 1, "tl.erf($0)", Primary, 24, 1},
    {"erfc", 1, "libdevice.erfc($0)", Primary, 44, 3},
    {"erfinv", 1, "libdevice.erfinv($0)", Primary, 30, 2},
    {"lgamma", 1, "libdevice.lgamma($0)", Primary, 120, 2},

    // Of a seed and an element's number.
    {"rand", 2, "tl.rand($0, $1)", Primary, 60},
    {"randn", 2, "tl.randn($0, $1)", Primary, 120, 1},
};

constexpr Combiner kCombiners[] = {
    {"sum", "add", Combiner::Zero, "tl.sum", "tl.cumsum"},
    {"prod", "mul", Combiner::One, "", "tl.cumprod"},
    {"max", "max", Combiner::Least, "", ""},
    {"min", "min", Combiner::Greatest, "", ""},
    {"fmax", "fmax", Combiner::Least, "tl.max", ""},
    {"fmin", "fmin", Combiner::Greatest, "tl.min", ""},
};

template <typename Row, size_t N>
const Row *findRow(const Row (&table)[N], llvm::StringRef name) {
  const Row *found = llvm::find_if(table, [&](const Row &row) { return row.name == name; });
  return found == std::end(table) ? nullptr : found;
}

} // namespace

const Function *findFunction(llvm::StringRef name) { return findRow(kFunctions, name); }
const Combiner *findCombiner(llvm::StringRef name) { return findRow(kCombiners, name); }

} // namespace despina::graph
