#include "base/error.h"

#include <new>

namespace ingot {
namespace {

constexpr const char* report_bug = "this is a bug in Ingot; please report it";

std::string join_message(const std::string& place, const std::string& cause, const std::string& remedy) {
  return (place.empty() ? "" : place + ": ") + cause + (remedy.empty() ? "" : "; " + remedy);
}

}  // namespace

struct Error::Parts {
  std::string place;
  std::string cause;
  std::string remedy;
};

Error::Error(Code code, std::string cause, std::string place, std::string remedy)
    : std::runtime_error(join_message(place, cause, remedy)),
      code_(code),
      parts_(std::make_shared<Parts>(Parts{std::move(place), std::move(cause), std::move(remedy)})) {}

const std::string& Error::place() const noexcept {
  return parts_->place;
}

const std::string& Error::cause() const noexcept {
  return parts_->cause;
}

const std::string& Error::remedy() const noexcept {
  return parts_->remedy;
}

void throw_error(Code code, std::string_view remedy, fmt::string_view format, fmt::format_args arguments) {
  if (remedy.empty() && code == Code::internal) remedy = report_bug;
  throw Error(code, fmt::vformat(format, arguments), {}, std::string(remedy));
}

void broken_invariant(std::string_view expectation, const char* file, int line) {
  const std::string_view path = file;
  fail(Code::internal, "expected that {} ({}:{})", expectation, path.substr(path.rfind('/') + 1), line);
}

Error current_error(std::string_view place) {
  try {
    throw;
  } catch (const Error& error) {
    if (!error.place().empty()) return error;
    return {error.code(), error.cause(), std::string(place), error.remedy()};
  } catch (const std::bad_alloc&) {
    return {Code::out_of_memory, "out of host memory", std::string(place), "free some memory or use smaller shapes"};
  } catch (const std::exception& error) {
    return {Code::internal, error.what(), std::string(place), report_bug};
  } catch (...) {
    return {Code::internal, "an exception of unknown type", std::string(place), report_bug};
  }
}

}  // namespace ingot
