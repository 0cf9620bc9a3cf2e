#pragma once

#include <string>
#include <string_view>

namespace ingot {

/// Whether `text` is one word of the text form.
bool is_word(std::string_view text);

/// Reads the text form token by token. Its errors name the line. Copy it to look ahead.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) { advance(); }

  /// Empty at the end of the text.
  std::string_view peek() const { return token_; }
  bool at_word() const { return is_word(token_); }
  bool at_number() const;
  bool at_string() const { return token_.starts_with('"'); }
  bool at_end_of_statement() const { return token_.empty() || token_ == "\n" || token_ == ";" || token_ == "}"; }
  /// Whether the token after this one is `token`.
  bool precedes(std::string_view token) const;

  std::string_view take();
  /// Takes the next token if it is `token`.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  std::string_view word();
  /// Without its quotes and escapes.
  std::string string();

  std::string place() const { return "line " + std::to_string(line_); }
  [[noreturn]] void refuse(const std::string& cause) const;
  [[noreturn]] void expected(std::string_view what) const;

 private:
  void advance();

  std::string_view rest_;
  std::string_view token_;
  int line_ = 1;
};

}  // namespace ingot
