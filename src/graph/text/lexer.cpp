#include "graph/text/lexer.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace ingot {
namespace {

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool is_word_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '.';
}

size_t token_length(std::string_view text) {
  if (text.empty()) return 0;
  size_t length = 1;
  if (text[0] == '"') {
    while (length < text.size() && text[length] != '"') length += text[length] == '\\' ? 2 : 1;
    return std::min(length + 1, text.size());
  }
  if (!is_word_character(text[0])) return 1;
  const auto is_exponent_sign = [&] {
    return is_digit(text[0]) && text[length - 1] == 'e' && (text[length] == '-' || text[length] == '+');
  };
  while (length < text.size() && (is_word_character(text[length]) || is_exponent_sign())) ++length;
  return length;
}

}  // namespace

bool is_word(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && std::ranges::all_of(text, is_word_character);
}

bool Lexer::at_number() const {
  return !token_.empty() && is_digit(token_[0]);
}

bool Lexer::precedes(std::string_view token) const {
  Lexer ahead = *this;
  ahead.advance();
  return ahead.token_ == token;
}

void Lexer::advance() {
  if (token_ == "\n") ++line_;
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r"), rest_.size()));
  if (rest_.starts_with('#')) rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
  token_ = rest_.substr(0, token_length(rest_));
  rest_.remove_prefix(token_.size());
}

std::string_view Lexer::take() {
  const std::string_view taken = token_;
  advance();
  return taken;
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) expected(quote(token));
}

std::string_view Lexer::word() {
  if (!at_word()) expected("a name");
  return take();
}

std::string Lexer::string() {
  if (!at_string() || token_.size() < 2 || !token_.ends_with('"')) expected("a string in quotes");
  const std::string_view quoted = take();
  std::string text;
  for (size_t at = 1; at + 1 < quoted.size(); ++at) {
    if (quoted[at] == '\\') ++at;
    text += quoted[at];
  }
  return text;
}

void Lexer::refuse(const std::string& cause) const {
  throw Error(Code::invalid_argument, cause, place());
}

void Lexer::expected(std::string_view what) const {
  refuse(fmt::format("expected {}, but found {}", what, token_.empty() || token_ == "\n" ? "nothing" : quote(token_)));
}

}  // namespace ingot
