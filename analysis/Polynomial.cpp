#include "analysis/Polynomial.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;
using namespace despina;

using Term = Polynomial::Term;

// Coefficients wrap, as 64-bit values do on the device.
static int64_t wrappingSum(uint64_t a, uint64_t b) { return static_cast<int64_t>(a + b); }
static int64_t wrappingProduct(uint64_t a, uint64_t b) { return static_cast<int64_t>(a * b); }

static std::optional<Term> divideExactly(Term term, const Term &divisor) {
  if (divisor.coefficient == -1)
    term.coefficient = wrappingProduct(term.coefficient, -1);
  else if (term.coefficient % divisor.coefficient == 0)
    term.coefficient /= divisor.coefficient;
  else
    return std::nullopt;
  for (Value symbol : divisor.symbols) {
    auto *found = llvm::find(term.symbols, symbol);
    if (found == term.symbols.end())
      return std::nullopt;
    term.symbols.erase(found);
  }
  return term;
}

static bool areAlike(const Term &a, const Term &b) {
  return std::is_permutation(a.symbols.begin(), a.symbols.end(), b.symbols.begin(),
                             b.symbols.end());
}

Polynomial::Polynomial(int64_t constant) { add({constant, {}}); }

Polynomial Polynomial::symbol(Value value) {
  Polynomial result;
  result.add({1, {value}});
  return result;
}

void Polynomial::add(Term term) {
  auto *like = llvm::find_if(sum, [&](const Term &other) { return areAlike(term, other); });
  if (like == sum.end()) {
    if (term.coefficient)
      sum.push_back(std::move(term));
    return;
  }
  like->coefficient = wrappingSum(like->coefficient, term.coefficient);
  if (!like->coefficient)
    sum.erase(like);
}

std::optional<int64_t> Polynomial::asConstant() const {
  if (sum.empty())
    return 0;
  if (sum.size() == 1 && sum[0].symbols.empty())
    return sum[0].coefficient;
  return std::nullopt;
}

bool Polynomial::mentions(Value symbol) const {
  return !allSymbols([&](Value other) { return other != symbol; });
}

bool Polynomial::allSymbols(function_ref<bool(Value)> predicate) const {
  return llvm::all_of(sum, [&](const Term &term) { return llvm::all_of(term.symbols, predicate); });
}

uint64_t Polynomial::content() const {
  uint64_t divisor = 0;
  for (const Term &term : sum)
    divisor = std::gcd(divisor, llvm::AbsoluteValue(term.coefficient));
  return divisor;
}

Polynomial Polynomial::operator+(const Polynomial &other) const {
  Polynomial result = *this;
  for (const Term &term : other.sum)
    result.add(term);
  return result;
}

Polynomial Polynomial::operator*(const Polynomial &other) const {
  Polynomial result;
  for (const Term &a : sum) {
    for (const Term &b : other.sum) {
      Term product{wrappingProduct(a.coefficient, b.coefficient), a.symbols};
      product.symbols.append(b.symbols);
      result.add(std::move(product));
    }
  }
  return result;
}

std::pair<Polynomial, Polynomial> Polynomial::split(function_ref<bool(Value)> predicate) const {
  Polynomial yes, no;
  for (const Term &term : sum)
    (llvm::all_of(term.symbols, predicate) ? yes : no).sum.push_back(term);
  return {yes, no};
}

std::pair<Polynomial, Polynomial> Polynomial::divide(const Polynomial &divisor) const {
  Polynomial quotient, rest = *this;
  if (divisor.isZero())
    return {quotient, rest};
  const Term &leading = *llvm::max_element(divisor.sum, [](const Term &a, const Term &b) {
    return a.symbols.size() < b.symbols.size();
  });
  for (const Term &original : sum) {
    auto *term = llvm::find_if(rest.sum, [&](const Term &t) { return areAlike(t, original); });
    std::optional<Term> factor =
        term == rest.sum.end() ? std::nullopt : divideExactly(*term, leading);
    if (!factor)
      continue;
    Polynomial part;
    part.add(std::move(*factor));
    // With a divisor of several terms, take a part only if it leaves the rest simpler.
    Polynomial left = rest - part * divisor;
    if (left.sum.size() < rest.sum.size()) {
      quotient = quotient + part;
      rest = std::move(left);
    }
  }
  return {quotient, rest};
}

Polynomial Polynomial::substitute(Value symbol, const Polynomial &replacement) const {
  Polynomial result;
  for (const Term &term : sum) {
    Polynomial product = term.coefficient;
    for (Value factor : term.symbols)
      product = product * (factor == symbol ? replacement : Polynomial::symbol(factor));
    result = result + product;
  }
  return result;
}

Value Polynomial::materialize(OpBuilder &builder, Location loc, Type type) const {
  unsigned width = type.getIntOrFloatBitWidth();
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(builder, loc, type, llvm::SignExtend64(value, width));
  };
  auto resize = [&](Value value) -> Value {
    unsigned from = value.getType().getIntOrFloatBitWidth();
    if (from < width)
      return builder.createOrFold<arith::ExtSIOp>(loc, type, value);
    return from > width ? builder.createOrFold<arith::TruncIOp>(loc, type, value) : value;
  };
  Value total;
  for (const Term &term : sum) {
    Value product;
    auto multiply = [&](Value factor) {
      product = product ? arith::MulIOp::create(builder, loc, product, factor) : factor;
    };
    for (Value symbol : term.symbols)
      multiply(resize(symbol));
    if (!product || term.coefficient != 1)
      multiply(constant(term.coefficient));
    total = total ? arith::AddIOp::create(builder, loc, total, product) : product;
  }
  return total ? total : constant(0);
}
