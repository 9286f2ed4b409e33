// Attributes a call's outputs and failures to the data, the tested model or another model.
#pragma once

#include "graph/caller.hpp"
#include "graph/lane.hpp"

namespace redraft {

/// Whether it only computes on its inputs: it is no judge, has no weights and calls no service.
bool is_plain_tool(const ComponentSpec& component);

/// Whether it is a plain tool that gives just one bool, or one number on a fixed scale.
bool gives_a_mark(const ComponentSpec& component);

/// The input of a prompted component that no node binds, since the runtime fills it.
constexpr std::string_view origins_port = "from_models";

/// A lane's inputs for a model, with the names of those that a model made if it asks for them.
Record input_for(const ComponentSpec& component, const Lane& lane);

/// What a model node gave for a lane, with its origin. A failure is marked when the tested model
/// caused it, here or through a value that it gave earlier.
Outcome outcome_of(const Node& node, const Lane& lane, Answer answer, bool is_tested);

}  // namespace redraft
