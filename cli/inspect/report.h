#pragma once

#include "inspect/description.h"
#include "inspect/obstacles.h"

// What `ingot inspect` shows, in its three forms.

namespace ingot::cli {

// In text.cpp.
void print_overview(const EngineDescription& engine);
/// A few lines a step, or each in full.
void print_steps(const EngineDescription& engine, bool in_full);
void print_step_in_full(const EngineDescription& engine, const StepDescription& step);
void print_survey(const ImportSurvey& survey);

// In json.cpp.
std::string json_of(const EngineDescription& engine);
std::string json_of(const ImportSurvey& survey);

/// A self-contained HTML page; in html.cpp.
std::string page_of(const EngineDescription& engine, std::string_view title);

}  // namespace ingot::cli
