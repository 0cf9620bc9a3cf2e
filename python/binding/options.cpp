// Reads keyword arguments into the option structs, with a conversion for each type of field.

#include <cstdio>

#include "options/table.h"
#include "values.h"

namespace ingot::python {
namespace {

struct Argument {
  const char* keyword;
  nb::object value;

  template <typename T>
  T as() const {
    T result;
    if (nb::try_cast(value, result)) return result;
    throw nb::type_error((std::string(keyword) + " cannot be " + nb::repr(value).c_str()).c_str());
  }
};

template <typename T>
void read(const Argument& given, T& field) {
  if constexpr (std::is_enum_v<T>) {
    field = static_cast<T>(given.as<int>());
  } else {
    field = given.as<T>();
  }
}

/// Paths come as bytes.
void read(const Argument& given, std::string& text) {
  text = nb::isinstance<nb::bytes>(given.value) ? path_of(given.as<nb::bytes>()) : given.as<std::string>();
}

void read(const Argument& given, std::optional<std::string>& text) {
  if (!given.value.is_none()) read(given, text.emplace());
}

void read(const Argument& given, std::optional<Device>& device) {
  if (!given.value.is_none()) device = Device::parse(given.as<std::string>());
}

void read(const Argument& given, std::map<std::string, ShapeRange>& shapes) {
  for (const auto& [name, range] : given.as<std::map<std::string, std::tuple<Shape, Shape, Shape>>>()) {
    shapes[name] = std::make_from_tuple<ShapeRange>(range);
  }
}

void read(const Argument& given, std::map<std::string, DataType>& types) {
  for (const auto& [name, type] : given.as<std::map<std::string, int>>()) types[name] = static_cast<DataType>(type);
}

/// Passes warnings to Python's `logging`, or to stderr once the interpreter is exiting, so that a run still returns.
Logger default_logger() {
  const Function warn(nb::module_::import_("logging").attr("getLogger")("ingot").attr("warning"));
  return [warn](Severity severity, const std::string& message) {
    if (severity != Severity::warning) return;
    try {
      const GilAcquire scope;
      warn(readable(message));
    } catch (const Error& error) {
      if (error.code() != Error::Code::shutting_down) throw;
      std::fputs((message + '\n').c_str(), stderr);
    }
  };
}

void read(const Argument& given, Logger& logger) {
  if (given.value.is_none()) {
    logger = default_logger();
    return;
  }
  logger = [log = Function(given.value)](Severity severity, const std::string& message) {
    const GilAcquire scope;
    log(static_cast<int>(severity), readable(message));
  };
}

/// Never None, since Python handles Ctrl-C only while it runs Python code.
void read(const Argument& given, ProgressCallback& progress) {
  progress = [report = Function(given.value)](const Progress& now) {
    const GilAcquire scope;
    return report(readable(now.phase), now.done, now.total).ptr() == Py_True;
  };
}

void read(const Argument& given, SampleSource& samples) {
  if (given.value.is_none()) return;
  samples = [next = Function(given.value)]() -> std::optional<std::map<std::string, Tensor>> {
    const GilAcquire scope;
    const nb::object item = next();
    if (item.is_none()) return std::nullopt;
    std::map<std::string, Tensor> sample;
    const auto [tensors, stream] = nb::cast<std::pair<std::map<std::string, Memory>, uintptr_t>>(item);
    for (const auto& [name, memory] : tensors) sample[name] = copy_of(memory, stream);
    return sample;
  };
}

void read(const Argument& given, std::function<void(const std::string&)>& callback) {
  if (given.value.is_none()) return;
  callback = [call = Function(given.value)](const std::string& text) {
    const GilAcquire scope;
    call(readable(text));
  };
}

template <typename T>
void read_keyword(const nb::dict& keywords, const char* keyword, T& field) {
  read(Argument{keyword, keywords[keyword]}, field);
}

}  // namespace

BuildOptions build_options(const nb::dict& keywords) {
  BuildOptions options;
  for_each_build_option([&](auto member, const BuildOption& option, auto /*set*/) {
    if (option.keyword != nullptr) read_keyword(keywords, option.keyword, field(options, member));
  });
  return options;
}

LoadOptions load_options(const nb::dict& keywords) {
  LoadOptions options;
  read_keyword(keywords, "device", options.device);
  read_keyword(keywords, "allow_rebuild", options.allow_rebuild);
  read_keyword(keywords, "logger", options.logger);
  read_keyword(keywords, "progress", options.progress);
  read_keyword(keywords, "plugins", options.plugins);
  return options;
}

void bind_options(nb::module_& module) {
  nb::list keywords;
  nb::list flags;
  for_each_build_option([&](auto /*member*/, const BuildOption& option, auto /*set*/) {
    if (option.keyword != nullptr) keywords.append(option.keyword);
    const OptionFlag& flag = option.flag;
    if (flag.name != nullptr) flags.append(nb::make_tuple(flag.name, flag.value ? flag.value : "", flag.help));
  });
  module.attr("BUILD_KEYWORDS") = nb::tuple(keywords);
  module.attr("BUILD_FLAGS") = nb::tuple(flags);
}

}  // namespace ingot::python
