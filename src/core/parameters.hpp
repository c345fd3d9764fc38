// Each parameter is declared once, in a table over its family's options struct. Command-line
// flags, Python keywords, validation and the record in an output's header all come from it.
//
// A family provides `Parameters parameters_of(ItsOptions&)`; rht/options.cpp is an example.
// Defaults are those of the struct.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

namespace etendue {

/// `monostate` is an optional parameter left unset; a string is the name of an enumerator.
using ParameterValue =
    std::variant<std::monostate, bool, std::int64_t, double, std::string, std::vector<double>>;

struct ParameterInfo {
  std::string_view name;     ///< The Python keyword; with '-' for '_', the flag.
  char letter = 0;           ///< A short flag, if any.
  std::string_view keyword;  ///< The header keyword; if empty, it is not recorded.
  std::string_view help;
  double min = std::numeric_limits<double>::lowest();
  double max = std::numeric_limits<double>::max();
  std::vector<std::string_view> choices = {};  ///< An enum's names, in order from zero.
};

/// One member of one options object, which must outlive it. The member is a bool, integer,
/// double, enum or vector<double>, or an optional integer, double or enum.
class Parameter {
 public:
  enum class Kind { flag, integer, number, choice, numbers };

  template <class T>
  Parameter(T& member, ParameterInfo info) : info_(std::move(info)), kind_(kind_of(member)) {
    get_ = [&member] { return load(member); };
    set_ = [&member](const ParameterValue& value) { store(value, member); };
    optional_ = requires {
      member.has_value();
    };
  }

  const ParameterInfo& info() const { return info_; }
  Kind kind() const { return kind_; }
  ParameterValue get() const;

  /// These throw `ArgumentError` for a value of the wrong kind or out of range.
  void set(const ParameterValue& value) const;
  void parse(std::string_view text) const;

  /// The value as `parse` reads it; empty if unset.
  std::string to_string() const;

 private:
  template <class T>
  static Kind kind_of(const T& /*member*/) {
    if constexpr (std::is_same_v<T, bool>) return Kind::flag;
    if constexpr (std::is_enum_v<T>) return Kind::choice;
    if constexpr (std::is_integral_v<T>) return Kind::integer;
    return std::is_floating_point_v<T> ? Kind::number : Kind::numbers;
  }
  template <class T>
  static Kind kind_of(const std::optional<T>& /*member*/) {
    return kind_of(T{});
  }

  // Between the member and `get_` or `set_`, an enum travels as its number.
  template <class T>
  using Stored =
      std::conditional_t<std::is_enum_v<T> || (std::is_integral_v<T> && !std::is_same_v<T, bool>),
                         std::int64_t, T>;

  template <class T>
  static ParameterValue load(const T& member) {
    return static_cast<Stored<T>>(member);
  }
  template <class T>
  static ParameterValue load(const std::optional<T>& member) {
    return member ? load(*member) : ParameterValue{};
  }
  template <class T>
  static void store(const ParameterValue& value, T& member) {
    member = static_cast<T>(std::get<Stored<T>>(value));
  }
  template <class T>
  static void store(const ParameterValue& value, std::optional<T>& member) {
    member.reset();
    if (!std::holds_alternative<std::monostate>(value)) store(value, member.emplace());
  }

  ParameterValue checked(const ParameterValue& value) const;
  [[noreturn]] void reject(std::string_view given) const;

  ParameterInfo info_;
  Kind kind_;
  bool optional_ = false;
  std::function<ParameterValue()> get_;
  std::function<void(const ParameterValue&)> set_;
};

using Parameters = std::vector<Parameter>;

/// Throws `ArgumentError` if a member of `options` is outside the range in its table.
template <class Options>
void check_ranges(Options options) {
  for (const Parameter& parameter : parameters_of(options)) parameter.set(parameter.get());
}

}  // namespace etendue
