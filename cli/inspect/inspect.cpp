#include "api/internals.h"
#include "base/io/file.h"
#include "base/text.h"
#include "cli/inspect/report.h"
#include "cli/model_or_engine.h"
#include "cli_support/console.h"
#include "engine/random_inputs.h"
#include "engine_file/container.h"

namespace ingot::cli {
namespace {

/// Runs the engine once, for the plan that its inputs call for, and for the time of each step if that is wanted.
EngineDescription describe_by_running(const Arguments& args, EngineWithInputs opened, bool measures) {
  Tensors inputs = complete_inputs(Internals::compiled(opened.engine), std::move(opened.inputs), args.build.shapes);
  Context context = opened.engine.create_context({.threads = args.threads});
  for (auto& [name, tensor] : inputs) context.bind(name, TensorView::of(tensor));
  context.run();
  Executor& executor = Internals::execution_context(context).executor();
  EngineDescription description =
      describe_engine(Internals::compiled(opened.engine).image(), executor.executable().plan());
  if (measures) {
    const std::vector<StepProfile> profile = profile_steps(executor, [&] { context.enqueue(); });
    add_measurements(description, profile, executor.statistics());
  }
  return description;
}

/// Nothing if the stored plan cannot be read, or is for another kind of device than --device.
std::optional<EngineDescription> describe_file(const ModelOrEngine& source, const Arguments& args) {
  const EngineImage image = source.image();
  const bool moves = args.build.device && args.build.device->kind != image.target.kind;
  if (moves || image.plan.bytes.empty() || !why_unfit(image, image.target).empty()) return std::nullopt;
  return describe_engine(image, unpack_plan(image));
}

/// Keeps the tuning times if the stored plan cannot run here: a rebuild would describe a different plan.
void measure_if_possible(const ModelOrEngine& source, const Arguments& args, EngineDescription& description) {
  try {
    const Device device = args.build.device.value_or(Device{description.target.kind});
    const std::string reason = why_unfit(source.image(), backend_for(device.kind).open(device.ordinal)->target());
    if (!reason.empty()) fail(Code::invalid_engine, "{}", reason);
    description = describe_by_running(args, source.open_with_inputs(), true);
  } catch (const Error& error) {
    if (args.profile) throw;
    print_note(fmt::format("warning: the times are those of tuning, since the engine does not run: {}", error.cause()));
  }
}

EngineDescription describe_source(const ModelOrEngine& source, const Arguments& args) {
  const bool measures = args.profile || !args.html.empty();
  if (std::optional<EngineDescription> stored = source.network() ? std::nullopt : describe_file(source, args)) {
    if (measures) measure_if_possible(source, args, *stored);
    return *std::move(stored);
  }
  EngineWithInputs opened = source.open_with_inputs();
  const Compiled& compiled = Internals::compiled(opened.engine);
  if (measures || !compiled.executable()) return describe_by_running(args, std::move(opened), measures);
  return describe_engine(compiled.image(), compiled.executable()->plan());
}

/// Lists what keeps the model from importing, if that is why it failed to build.
bool explain_refusal(const ModelOrEngine& source, const Arguments& args, const Error& error) {
  if (!source.network() || (error.code() != Code::unsupported && error.code() != Code::invalid_model)) return false;
  const ImportSurvey survey = survey_import(Internals::model(*source.network()), import_options_of(args.build));
  if (survey.obstacles.empty()) return false;
  args.json ? print_result(json_of(survey)) : print_survey(survey);
  return true;
}

}  // namespace

bool inspect_command(const Arguments& args) {
  const ModelOrEngine source(args);
  if (!args.html.empty()) source.check_destination(args.html, "the page", "--html");
  EngineDescription description;
  try {
    description = describe_source(source, args);
  } catch (const Error& error) {
    if (explain_refusal(source, args, error)) return false;
    throw;
  }
  for (const int number : args.steps) {
    if (number <= std::ssize(description.steps)) continue;
    fail(Code::invalid_argument, Remedy{"leave --step out to list them"}, "there is no step {}: the engine has {}",
         number, description.steps.size());
  }

  if (!args.html.empty()) {
    write_file(args.html, page_of(description, args.path.substr(args.path.rfind('/') + 1)));
    print_note("wrote " + quote(args.html));
  }
  if (args.json) {
    print_result(json_of(description));
  } else if (!args.steps.empty()) {
    for (const int number : args.steps) print_step_in_full(description, description.steps[number - 1]);
  } else {
    print_overview(description);
    if (args.html.empty()) print_steps(description, args.verbose);
  }
  return true;
}

}  // namespace ingot::cli
