// NVIDIA's libdevice, as `tl.extra.libdevice`.

#include "frontend/builtins/Builtin.h"
#include "ir/Dialect.h"

namespace despina::frontend {
namespace {

/// Functions that differ only in name. An overload is `symbol:arguments>result`, where `@` is the
/// function's name, and a type is f, d (floats), i, l (signed), u, L (unsigned) or b (an int32 that
/// means true or false).
struct Family {
  StringRef names;
  StringRef overloads;
  /// Whether there is one of each for every rounding mode, named with `_rn`, `_rz`, `_rd` or `_ru`,
  /// which `#` stands for.
  bool isRounded = false;
};

constexpr Family families[] = {
    {"acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi cyl_bessel_i0 cyl_bessel_i1 erf "
     "erfc "
     "erfcinv erfcx erfinv exp exp10 exp2 expm1 floor j0 j1 lgamma log log10 log1p log2 logb "
     "nearbyint normcdf normcdfinv rcbrt rint round rsqrt sin sinh sinpi sqrt tan tanh tgamma "
     "trunc "
     "y0 y1",
     "@f:f>f @:d>d"},
    {"atan2 copysign fdim fmod hypot nextafter remainder rhypot", "@f:ff>f @:dd>d"},
    {"fma norm3d rnorm3d", "@f:fff>f @:ddd>d"},
    {"norm4d rnorm4d", "@f:ffff>f @:dddd>d"},
    {"pow", "powif:fi>f powi:di>d powf:ff>f pow:dd>d"},
    {"ldexp scalbn", "@f:fi>f @:di>d"},
    {"jn yn", "@f:if>f @:id>d"},
    {"ilogb", "@f:f>i @:d>i"},
    {"llrint llround", "@f:f>l @:d>l"},
    {"abs", "abs:i>i llabs:l>l fabsf:f>f fabs:d>d"},
    {"isnan isinf", "@f:f>b @d:d>b"},
    {"finitef", "@:f>b"},
    {"isfinited", "@:d>b"},
    {"signbit", "@f:f>i @d:d>i"},

    {"fast_cosf fast_exp10f fast_expf fast_log10f fast_log2f fast_logf fast_sinf fast_tanf "
     "fast_tanhf saturatef",
     "@:f>f"},
    {"fast_powf", "@:ff>f"},
    {"fast_dividef", "fast_fdividef:ff>f"},
    {"rcp64h", "@:d>d"},
    {"rsqrt_rn", "f@:f>f"},

    {"add div mul sub", "f@#:ff>f d@#:dd>d", true},
    {"rcp sqrt", "f@#:f>f d@#:d>d", true},
    {"fma", "@f#:fff>f @#:ddd>d", true},

    {"clz ffs popc", "@:i>i @ll:l>i"},
    {"brev", "@:i>i @ll:l>l"},
    {"byte_perm", "@:iii>i"},
    {"hadd mul24 rhadd", "@:ii>i u@:uu>u"},
    {"mulhi", "mulhi:ii>i umulhi:uu>u mul64hi:ll>l umul64hi:LL>L"},
    {"sad", "@:iiu>i u@:uuu>u"},

    {"double2float", "@#:d>f", true},
    {"double2int double2uint", "@#:d>i", true},
    {"double2ll double2ull", "@#:d>l", true},
    {"float2int float2uint", "@#:f>i", true},
    {"float2ll float2ull", "@#:f>l", true},
    {"int2float", "@#:i>f", true},
    {"uint2float", "@#:u>f", true},
    {"ll2float", "@#:l>f", true},
    {"ull2float", "@#:L>f", true},
    {"ll2double", "@#:l>d", true},
    {"ull2double", "@#:L>d", true},
    {"int2double_rn", "@:i>d"},
    {"uint2double_rn", "@:u>d"},
    {"hiloint2double", "@:ii>d"},
    {"double2hiint double2loint", "@:d>i"},
    {"float_as_int float_as_uint", "@:f>i"},
    {"int_as_float", "@:i>f"},
    {"uint_as_float", "@:u>f"},
    {"double_as_longlong", "@:d>l"},
    {"longlong_as_double", "@:l>d"},
};

DType typeFor(char letter) {
  static constexpr DType::Scalar types[] = {DType::Fp32,  DType::Fp64,   DType::Int32,
                                            DType::Int64, DType::UInt32, DType::UInt64,
                                            DType::Int32};
  return types[StringRef("fdiluLb").find(letter)];
}

struct Overload {
  explicit Overload(StringRef text) {
    std::tie(symbol, arguments) = text.drop_back(2).split(':');
    result = text.back();
  }
  StringRef symbol;
  StringRef arguments;
  char result;
};

FailureOr<Val> emitCall(Call &call, const Overload &overload) {
  Builder &builder = call.builder;
  llvm::SmallVector<Tensor> operands;
  for (auto [argument, letter] : llvm::zip_equal(call.arguments, overload.arguments))
    operands.push_back(argument.value.isNumber() ? builder.constant(argument.value, typeFor(letter))
                                                 : *argument.value.as<Tensor>());
  TRY(builder.broadcast(operands));
  DType type = typeFor(overload.result);
  Tensor result = builder.emit<tile::ExternOp>(
      type, builder.typeOf(type, operands.front().shape()), ("__nv_" + overload.symbol).str(),
      llvm::map_to_vector(operands, [](Tensor operand) { return operand.ir; }));
  return Val(TRY(builder.cast(result, overload.result == 'b' ? DType::Int1 : type)));
}

/// Takes the overload whose types are the arguments' own, or failing that, the first whose types
/// the literals among them can take.
FailureOr<Val> callLibdevice(Call &call) {
  // 16-bit floats widen, unless their format is what the function is about.
  StringRef name = call.row.name();
  for (Passed &argument : call.arguments)
    if (const auto *tensor = argument.value.as<Tensor>();
        tensor && tensor->dtype.isFloat() && tensor->dtype.bits() == 16 && name != "nextafter" &&
        !name.contains("_as_"))
      argument.value = TRY(call.builder.cast(*tensor, DType::Fp32));

  llvm::SmallVector<StringRef> overloads;
  call.row.detail.split(overloads, ' ');
  for (bool isExact : {true, false}) {
    auto suits = [&](const Passed &argument, char letter) {
      if (const auto *tensor = argument.value.as<Tensor>())
        return tensor->dtype == typeFor(letter);
      return isExact ? Builder::typeOfLiteral(argument.value) == typeFor(letter)
                     : argument.value.isNumber() && Builder::holds(typeFor(letter), argument.value);
    };
    for (StringRef text : overloads)
      if (llvm::equal(call.arguments, Overload(text).arguments, suits))
        return emitCall(call, Overload(text));
  }

  Complaint complaint = call.error() << "'" << name << "' cannot take ";
  for (auto [index, argument] : llvm::enumerate(call.arguments))
    complaint << (index > 0 ? " and " : "") << argument.value;
  complaint << note << "it takes";
  for (auto [index, text] : llvm::enumerate(overloads)) {
    for (auto [position, letter] : llvm::enumerate(Overload(text).arguments))
      complaint << (position > 0 ? ", " : index > 0 ? " or (" : " (") << typeFor(letter);
    complaint << ")";
  }
  return complaint;
}

struct Table {
  Table() {
    for (const Family &family : families)
      for (StringRef name : llvm::split(family.names, ' '))
        for (StringRef mode : llvm::split(family.isRounded ? "_rn _rz _rd _ru" : "", ' '))
          add(name, mode, family.overloads);
  }

  void add(StringRef name, StringRef mode, StringRef pattern) {
    std::string overloads;
    for (char c : pattern)
      overloads += c == '@' ? name.str() : c == '#' ? mode.str() : std::string(1, c);
    std::string parameters;
    for (size_t index = 0; index < Overload(pattern.split(' ').first).arguments.size(); ++index)
      parameters += "arg" + std::to_string(index) + ",";
    rows.push_back({strings.save("libdevice." + name + mode + "(" + parameters + ")"),
                    callLibdevice, Builtin::Free, strings.save(overloads)});
  }

  llvm::BumpPtrAllocator arena;
  llvm::StringSaver strings{arena};
  std::vector<Builtin> rows;
};

} // namespace

ArrayRef<Builtin> libdeviceBuiltins() {
  static const Table table;
  return table.rows;
}

} // namespace despina::frontend
