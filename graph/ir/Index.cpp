#include "graph/ir/Index.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MathExtras.h"

#include <deque>
#include <numeric>

using namespace llvm;

namespace despina::graph {

struct Polynomial {
  SmallVector<Term, 2> terms; ///< Sorted by their atoms, with the constant last.
  Indices variables;
  mutable std::optional<Index> bounds[2];
  mutable std::optional<bool> nonNegative;
};

struct IndexPool::Storage {
  std::vector<Symbol> symbols;
  StringMap<Polynomial> polynomials;
  std::map<std::tuple<Atom::Kind, unsigned, const void *, const void *>, Atom> atoms;
  const Polynomial *small[3] = {}; ///< -1, 0 and 1.
};

namespace {

thread_local IndexPool::Storage *pool;
using Terms = SmallVector<Term, 8>;

bool comesFirst(const Atom *a, const Atom *b) {
  return std::tuple(a->kind == Atom::Symbol, a->serial) <
         std::tuple(b->kind == Atom::Symbol, b->serial);
}

/// Sorts the terms, and collects those that are alike.
Index intern(Terms terms) {
  for (Term &term : terms)
    sort(term.atoms, comesFirst);
  sort(terms, [](const Term &a, const Term &b) {
    if (a.atoms.empty() || b.atoms.empty())
      return a.atoms.size() > b.atoms.size();
    return std::ranges::lexicographical_compare(a.atoms, b.atoms, comesFirst);
  });
  SmallVector<Term, 2> collected;
  for (Term &term : terms)
    if (!collected.empty() && collected.back().atoms == term.atoms)
      collected.back().coefficient += term.coefficient;
    else
      collected.push_back(std::move(term));
  erase_if(collected, [](const Term &term) { return term.coefficient == 0; });

  SmallVector<int64_t, 24> key;
  for (const Term &term : collected) {
    key.append({term.coefficient, int64_t(term.atoms.size())});
    for (const Atom *atom : term.atoms)
      key.push_back(atom->serial);
  }
  auto [entry, isNew] = pool->polynomials.try_emplace(
      StringRef(reinterpret_cast<const char *>(key.data()), key.size_in_bytes()));
  Polynomial &made = entry->second;
  if (!isNew)
    return Index(&made);
  made.terms = std::move(collected);
  for (const Term &term : made.terms)
    for (const Atom *atom : term.atoms) {
      // A variable's own polynomial is interned before the atom knows it.
      Index own = atom->self == 0 ? Index(&made) : atom->self;
      for (Index variable : atom->kind == Atom::Variable ? own : atom->numerator.variables())
        if (!is_contained(made.variables, variable))
          made.variables.push_back(variable);
    }
  return Index(&made);
}

Index makeAtom(Atom::Kind kind, unsigned number, Index numerator, Index divisor) {
  auto [entry, isNew] =
      pool->atoms.try_emplace({kind, number, numerator.identity(), divisor.identity()},
                              Atom{kind, number, numerator, divisor, 0, 0});
  Atom &atom = entry->second;
  if (isNew) {
    atom.serial = pool->atoms.size();
    atom.self = intern({{1, {&atom}}});
  }
  return atom.self;
}

const Atom *asAtom(Index index) {
  ArrayRef<Term> terms = index.terms();
  bool isLone = terms.size() == 1 && terms[0].coefficient == 1 && terms[0].atoms.size() == 1;
  return isLone ? terms[0].atoms[0] : nullptr;
}

std::optional<Term> divideTerm(Term term, const Term &divisor) {
  if (term.coefficient % divisor.coefficient)
    return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const Atom *atom : divisor.atoms) {
    auto *found = find(term.atoms, atom);
    if (found == term.atoms.end())
      return std::nullopt;
    term.atoms.erase(found);
  }
  return term;
}

/// Gives q and r with `index = q * divisor + r`, where q takes every term that it can.
std::pair<Index, Index> takeMultiples(Index index, Index divisor) {
  if (divisor.terms().size() != 1)
    return {0, index};
  Terms quotient, rest;
  for (const Term &term : index.terms())
    if (std::optional<Term> part = divideTerm(term, divisor.terms()[0])) {
      quotient.push_back(*part);
    } else if (std::optional<int64_t> by = divisor.constant();
               by && term.atoms.empty() && term.coefficient > 0) {
      quotient.push_back({term.coefficient / *by, {}});
      rest.push_back({term.coefficient % *by, {}});
    } else {
      rest.push_back(term);
    }
  return {intern(quotient), intern(rest)};
}

Index bound(Index index, bool upper) {
  if (index.variables().empty())
    return index;
  std::optional<Index> &known = index.identity()->bounds[upper];
  if (known)
    return *known;
  Index total = 0;
  for (const Term &term : index.terms()) {
    // A term has at most one atom with variables, and the others are sizes.
    bool high = upper == (term.coefficient > 0);
    Index value = term.coefficient;
    for (const Atom *atom : term.atoms)
      if (atom->self.variables().empty())
        value = value * atom->self;
      else if (atom->kind == Atom::Quotient)
        value = value * (bound(atom->numerator, high) / atom->divisor);
      else
        value = value * (high ? atom->divisor - 1 : 0);
    total = total + value;
  }
  return *(known = total);
}

bool isWithin(Index index, Index limit) {
  return index.isNonNegative() && (limit - 1 - index).isNonNegative();
}

/// The quotient, if it is the same for all values.
std::optional<Index> fixedQuotient(Index index, Index divisor) {
  std::optional<int64_t> by = divisor.constant(), low = bound(index, false).constant(),
                         high = bound(index, true).constant();
  if (by && low && high) {
    int64_t quotient = divideFloorSigned(*low, *by);
    return quotient == divideFloorSigned(*high, *by) ? std::optional<Index>(quotient)
                                                     : std::nullopt;
  }
  for (int quotient : {0, -1})
    if (isWithin(index - divisor * quotient, divisor))
      return quotient;
  return std::nullopt;
}

struct Digits {
  Index base, high, low;
};

/// Writes `index` as `base * high + low`, where `low < base` and `base` divides `divisor`.
std::optional<Digits> splitDigits(Index index, Index divisor) {
  if (divisor.terms().size() != 1)
    return std::nullopt;
  const Term &whole = divisor.terms()[0];
  for (const Term &term : index.terms()) {
    Term common{std::gcd(term.coefficient, whole.coefficient), {}};
    for (const Atom *atom : term.atoms)
      if (count(common.atoms, atom) < count(whole.atoms, atom))
        common.atoms.push_back(atom);
    Index base = intern({common});
    if (base == 1 || term.atoms.empty())
      continue;
    if (auto [high, low] = takeMultiples(index, base); isWithin(low, base))
      return Digits{base, high, low};
  }
  return std::nullopt;
}

/// Joins digits of one number again: `m * (x % n) + m * n * (x / n)` is `m * x`.
Index joinDigits(Index sum) {
  for (const Term &low : sum.terms())
    for (const Atom *remainder : low.atoms) {
      if (remainder->kind != Atom::Remainder)
        continue;
      Index x = remainder->numerator, n = remainder->divisor;
      Index m = intern({*divideTerm(low, {1, {remainder}})});
      for (const Term &high : sum.terms())
        for (const Atom *next : high.atoms) {
          if (next == remainder || next->kind < Atom::Quotient ||
              intern({high}) != m * n * next->self)
            continue;
          bool isLast = next->self == x / n;
          if (!isLast && (next->kind != Atom::Remainder || next->numerator != x / n))
            continue;
          Terms others;
          for (const Term &term : sum.terms())
            if (&term != &low && &term != &high)
              others.push_back(term);
          return intern(others) + m * (isLast ? x : x % (n * next->divisor));
        }
    }
  return sum;
}

} // namespace

IndexPool::IndexPool(ArrayRef<Symbol> symbols) : storage(new Storage{symbols}), outer(pool) {
  pool = storage.get();
  for (int value : {-1, 0, 1})
    pool->small[value + 1] = intern({{value, {}}}).identity();
}

IndexPool::~IndexPool() { pool = outer; }

Index::Index(int64_t constant)
    : polynomial(constant >= -1 && constant <= 1 ? pool->small[constant + 1]
                                                 : intern({{constant, {}}}).polynomial) {}

Index Index::variable(unsigned number, Index extent) {
  return extent == 1 ? 0 : makeAtom(Atom::Variable, number, 0, extent);
}

Index Index::symbol(unsigned number) { return makeAtom(Atom::Symbol, number, 0, 0); }

Index operator+(Index a, Index b) {
  if (a == 0 || b == 0)
    return a == 0 ? b : a;
  Terms terms(a.terms());
  append_range(terms, b.terms());
  return joinDigits(intern(std::move(terms)));
}

Index operator*(Index a, Index b) {
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  Terms terms;
  for (const Term &left : a.terms())
    for (const Term &right : b.terms()) {
      terms.push_back({left.coefficient * right.coefficient, left.atoms});
      append_range(terms.back().atoms, right.atoms);
    }
  return intern(std::move(terms));
}

Index operator/(Index a, Index divisor) {
  auto [whole, rest] = takeMultiples(a, divisor);
  if (rest == 0)
    return whole;
  if (std::optional<Index> fixed = fixedQuotient(rest, divisor))
    return whole + *fixed;
  if (std::optional<Digits> digits = splitDigits(rest, divisor))
    return whole + digits->high / *divisor.dividedExactly(digits->base);
  if (const Atom *atom = asAtom(rest)) {
    if (atom->kind == Atom::Quotient)
      return whole + atom->numerator / (atom->divisor * divisor);
    if (atom->kind == Atom::Remainder)
      if (std::optional<Index> times = atom->divisor.dividedExactly(divisor))
        return whole + atom->numerator / divisor % *times;
  }
  return whole + makeAtom(Atom::Quotient, 0, rest, divisor);
}

Index operator%(Index a, Index divisor) {
  Index rest = takeMultiples(a, divisor).second;
  if (rest == 0)
    return 0;
  if (std::optional<Index> fixed = fixedQuotient(rest, divisor))
    return rest - *fixed * divisor;
  if (std::optional<Digits> digits = splitDigits(rest, divisor))
    return digits->high % *divisor.dividedExactly(digits->base) * digits->base + digits->low;
  if (const Atom *atom = asAtom(rest);
      atom && atom->kind == Atom::Remainder && atom->divisor.dividedExactly(divisor))
    return atom->numerator % divisor;
  return makeAtom(Atom::Remainder, 0, rest, divisor);
}

ArrayRef<Term> Index::terms() const { return polynomial->terms; }
ArrayRef<Index> Index::variables() const { return polynomial->variables; }
bool Index::uses(Index variable) const { return is_contained(variables(), variable); }
bool Index::isVariable() const { return variables().size() == 1 && variables()[0] == *this; }
unsigned Index::number() const { return terms()[0].atoms[0]->number; }
Index Index::extent() const { return terms()[0].atoms[0]->divisor; }
Index Index::greatest() const { return bound(*this, true); }

std::optional<int64_t> Index::constant() const {
  if (terms().empty())
    return 0;
  return terms()[0].atoms.empty() ? std::optional(terms()[0].coefficient) : std::nullopt;
}

std::optional<Index> Index::coefficientOf(Index variable) const {
  auto [coefficient, rest] = takeMultiples(*this, variable);
  return rest.uses(variable) ? std::nullopt : std::optional(coefficient);
}

std::optional<Index> Index::dividedExactly(Index divisor) const {
  auto [quotient, rest] = takeMultiples(*this, divisor);
  return rest == 0 ? std::optional(quotient) : std::nullopt;
}

Index Index::substitute(function_ref<Index(Index)> replacement) const {
  if (variables().empty())
    return *this;
  if (isVariable())
    return replacement(*this);
  Index total = 0;
  for (const Term &term : terms()) {
    Index value = term.coefficient;
    for (const Atom *atom : term.atoms) {
      if (atom->kind < Atom::Quotient) {
        value = value * atom->self.substitute(replacement);
        continue;
      }
      Index top = atom->numerator.substitute(replacement);
      value = value * (atom->kind == Atom::Quotient ? top / atom->divisor : top % atom->divisor);
    }
    total = total + value;
  }
  return total;
}

Index Index::at(ArrayRef<Index> values) const {
  return substitute([&](Index variable) { return values[variable.number()]; });
}

bool Index::isNonNegative() const {
  if (polynomial->nonNegative)
    return *polynomial->nonNegative;
  // With each symbol written as its least value plus a surplus, no coefficient may be negative.
  Index shifted = 0;
  bool holds = true;
  for (const Term &term : bound(*this, false).terms()) {
    Index value = term.coefficient;
    for (const Atom *atom : term.atoms) {
      holds &= atom->kind != Atom::Quotient || atom->numerator.isNonNegative();
      value = value *
              (atom->self + (atom->kind == Atom::Symbol ? pool->symbols[atom->number].least : 0));
    }
    shifted = shifted + value;
  }
  holds &= all_of(shifted.terms(), [](const Term &term) { return term.coefficient > 0; });
  return *(polynomial->nonNegative = holds);
}

int64_t Index::likely(std::optional<Index> one) const {
  int64_t total = 0;
  for (const Term &term : terms()) {
    int64_t value = term.coefficient;
    for (const Atom *atom : term.atoms) {
      if (atom->kind < Atom::Quotient) {
        value *=
            atom->kind == Atom::Symbol ? pool->symbols[atom->number].likely : atom->self == one;
        continue;
      }
      int64_t top = atom->numerator.likely(one), by = std::max<int64_t>(atom->divisor.likely(), 1);
      value *= atom->kind == Atom::Quotient ? divideFloorSigned(top, by) : mod(top, by);
    }
    total += value;
  }
  return total;
}

std::string Index::print(function_ref<std::string(const Atom &)> nameOf) const {
  auto tight = [&](Index index) {
    const Atom *atom = asAtom(index);
    bool isName = index.constant() || (atom && atom->kind < Atom::Quotient);
    return isName ? index.print(nameOf) : "(" + index.print(nameOf) + ")";
  };
  auto printAtom = [&](const Atom &atom) -> std::string {
    if (atom.kind < Atom::Quotient)
      return nameOf(atom);
    std::string top = tight(atom.numerator), by = tight(atom.divisor);
    if (atom.numerator.isNonNegative())
      return top + (atom.kind == Atom::Quotient ? " // " : " % ") + by;
    // A kernel's division rounds toward zero.
    std::string rest = formatv("({0} % {1} + {1}) % {1}", top, by);
    return atom.kind == Atom::Remainder ? rest : formatv("({0} - {1}) // {2}", top, rest, by);
  };
  // The largest steps come first, as people write them.
  SmallVector<const Term *> ordered(make_pointer_range(terms()));
  sort(ordered, [](const Term *a, const Term *b) {
    auto rank = [](const Term *term) {
      return std::tuple(term->coefficient > 0, term->atoms.size(), std::abs(term->coefficient));
    };
    return std::pair(rank(a), b) > std::pair(rank(b), a);
  });
  std::string text;
  for (const Term *term : ordered) {
    SmallVector<std::string> factors;
    for (const Atom *atom : term->atoms) {
      bool leads = factors.empty() && (term->coefficient > 0 || !text.empty());
      factors.push_back(leads ? printAtom(*atom) : tight(atom->self));
    }
    if (std::abs(term->coefficient) != 1 || factors.empty())
      factors.push_back(itostr(std::abs(term->coefficient)));
    const char *sign = term->coefficient < 0 ? (text.empty() ? "-" : " - ") : " + ";
    text += (text.empty() && term->coefficient > 0 ? "" : sign) + join(factors, " * ");
  }
  return text.empty() ? "0" : text;
}

Index product(ArrayRef<Index> factors) {
  return std::accumulate(factors.begin(), factors.end(), Index(1), std::multiplies());
}

Indices at(ArrayRef<Index> indices, ArrayRef<Index> values) {
  return Indices(map_range(indices, [&](Index index) { return index.at(values); }));
}

Indices unflatten(Index flat, ArrayRef<Index> sizes) {
  Indices digits(sizes.size());
  for (size_t i = sizes.size(); i-- > 0;) {
    digits[i] = i ? flat % sizes[i] : flat;
    flat = flat / sizes[i];
  }
  return digits;
}

} // namespace despina::graph
