#pragma once

#include <fmt/core.h>
#include <ingot/error.h>

#include <string>
#include <string_view>
#include <utility>

namespace ingot {

using Code = Error::Code;

/// The way out of an error, as an imperative: "export the model again with ...".
struct Remedy {
  std::string text;
};

[[noreturn]] void throw_error(Code code, std::string_view remedy, fmt::string_view format, fmt::format_args arguments);

template <typename... Args>
[[noreturn]] void fail(Code code, fmt::format_string<Args...> format, Args&&... arguments) {
  throw_error(code, {}, format, fmt::make_format_args(arguments...));
}

template <typename... Args>
[[noreturn]] void fail(Code code, const Remedy& remedy, fmt::format_string<Args...> format, Args&&... arguments) {
  throw_error(code, remedy.text, format, fmt::make_format_args(arguments...));
}

[[noreturn]] void broken_invariant(std::string_view expectation, const char* file, int line);

/// Ingot's `assert`: a broken invariant throws, since a bug of ours must not end the host.
inline void ensure(bool holds, std::string_view expectation, const char* file = __builtin_FILE(),
                   int line = __builtin_LINE()) {
  if (!holds) broken_invariant(expectation, file, line);
}

/// The exception being handled, whatever its type, as an `Error`. One that names no place is given `place`.
Error current_error(std::string_view place = {});

/// Runs `work`, so that only an `Error` can escape, and one that names a place.
template <typename Work>
decltype(auto) at_place(std::string_view place, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const std::exception&) {
    throw current_error(place);
  }
}

}  // namespace ingot
