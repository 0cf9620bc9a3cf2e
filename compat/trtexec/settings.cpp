#include "compat/trtexec/settings.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "compat/trtexec/flag_table.h"

namespace ingot::exec {
namespace {

template <typename Row>
const Row* find_flag(std::span<const Row> rows, const std::string& name) {
  const auto found =
      std::ranges::find_if(rows, [&](const Row& row) { return std::ranges::count(split(row.names, ' '), name) > 0; });
  return found == rows.end() ? nullptr : &*found;
}

std::string flag_name(const std::string& word) {
  return word.starts_with("--") ? word.substr(0, word.find('=')).substr(2) : word == "-h" ? "help" : "";
}

const Flag* find_honoured(const std::string& name) {
  for (const FlagSection& section : honoured_flags()) {
    if (const Flag* flag = find_flag(section.flags, name)) return flag;
  }
  return nullptr;
}

void note_if_skipped(Settings& settings, const std::string& name) {
  for (const FlagSection& section : honoured_flags()) {
    if (!section.is_skipped(settings) || find_flag(section.flags, name) == nullptr) continue;
    settings.notes.push_back(fmt::format("--{} changes nothing: {}", name, section.why_skipped));
  }
}

void apply_word(Settings& settings, const std::string& word) {
  const size_t equals = word.find('=');
  const std::string name = flag_name(word);
  const std::string value = equals == std::string::npos ? "" : word.substr(equals + 1);
  if (const Flag* flag = find_honoured(name)) {
    at_place("--" + name, [&] {
      const bool is_switch = *flag->value == '\0';
      if (is_switch && equals != std::string::npos) {
        fail(Code::invalid_argument, Remedy{"give it alone, or leave it out"}, "it takes no value");
      }
      if (!is_switch && value.empty()) {
        fail(Code::invalid_argument, Remedy{fmt::format("write --{}={}", name, flag->value)}, "it needs a value");
      }
      flag->apply(settings, value);
    });
  } else if (const FlagGroup* ignored = find_flag(ignored_flags(), name)) {
    settings.notes.push_back(fmt::format("--{} changes nothing: {}", name, ignored->reason));
  } else if (const FlagGroup* refused = find_flag(refused_flags(), name)) {
    if (word != "--useDLACore=-1") throw Error(Code::unsupported, refused->reason, "--" + name, "leave the flag out");
  } else {
    fail(Code::invalid_argument, Remedy{"see `ingot exec --help`"}, "Unknown option: {}", word);
  }
}

void refuse_contradictions(const Settings& settings) {
  if (settings.onnx_path.empty() && settings.load_path.empty()) {
    fail(Code::invalid_argument, Remedy{"give --onnx=FILE or --loadEngine=FILE"}, "there is nothing to run");
  }
  const compat::AllowedPrecisions& allowed = settings.build.allowed;
  if (settings.build.strongly_typed &&
      (settings.build.best || allowed.fp16 || allowed.bf16 || allowed.int8 || allowed.fp8)) {
    fail(Code::invalid_argument, Remedy{"leave one of them out"}, "--stronglyTyped contradicts a precision flag");
  }
  if (!settings.accuracy.references.empty() && (!settings.accuracy.threshold || settings.skip_inference)) {
    fail(Code::invalid_argument, Remedy{"add --accuracyThreshold=X, and leave --skipInference out"},
         "--loadRefOutputs needs a threshold and a run");
  }
}

std::string dashed(const char* names) {
  return join(split(names, ' '), ", ", [](const std::string& name) { return "--" + name; });
}

}  // namespace

Settings parse_flags(const std::vector<std::string>& words) {
  Settings settings;
  settings.help = words.empty();
  for (const std::string& word : words) apply_word(settings, word);
  for (const std::string& word : words) note_if_skipped(settings, flag_name(word));
  if (!settings.help) refuse_contradictions(settings);
  return settings;
}

std::string help_text() {
  std::string text = "Build, run and time an engine, with trtexec's flags. It needs a GPU unless INGOT_DEVICE=cpu.\n";
  text += "Usage: ingot exec --onnx=FILE | --loadEngine=FILE [FLAGS]\n";
  for (const FlagSection& section : honoured_flags()) {
    text += fmt::format("\n{}:\n", section.title);
    for (const Flag& flag : section.flags) {
      const std::string shown = dashed(flag.names) + (*flag.value == '\0' ? "" : "=") + flag.value;
      text += fmt::format("  {:<40}  {}\n", shown, flag.help);
    }
  }
  text += "\nAccepted with a note:\n";
  for (const FlagGroup& group : ignored_flags())
    text += fmt::format("  {}\n      {}\n", dashed(group.names), group.reason);
  text += "\nRefused:";
  for (const FlagGroup& group : refused_flags())
    text += fmt::format("\n  {}\n      {}", dashed(group.names), group.reason);
  return text;
}

}  // namespace ingot::exec
