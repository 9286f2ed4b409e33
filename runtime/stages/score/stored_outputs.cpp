#include "stages/score/stored_outputs.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/trim.hpp>

#include "base/console.hpp"
#include "base/digest.hpp"
#include "base/fields.hpp"
#include "base/json.hpp"
#include "memory/host_image.hpp"
#include "stages/score/output_files.hpp"

namespace redraft {

namespace {

/// The nodes of the layout, or else the editors; and the tested node.
NodePaths makers_in(const Graph& graph, const OutputLayout& layout, const NodePaths& tested) {
  NodePaths makers;
  for (const StoredPort& stored : layout) {
    makers.insert(graph.nodes[stored.port.node].name);
  }
  for_each_model_node(graph, [&](const Node& node, const std::string& path) {
    if (tested.contains(path) || (layout.empty() && node.model->component().role == "editor")) {
      makers.insert(path);
    }
  });
  return makers;
}

/// The fields of the item from which the outputs at `paths` were made.
std::set<std::string> fields_behind(const Graph& graph, const NodePaths& paths) {
  std::set<std::string> fields;
  for (const Node& node : graph.nodes) {
    if (std::ranges::any_of(paths, [&](const auto& path) { return is_within(path, node.name); })) {
      node.for_each_reference([&](const Reference& leaf) {
        if (leaf.kind == Reference::Kind::item) {
          fields.insert(leaf.path.front());
        }
      });
    }
  }
  return fields;
}

/// Whether the node gave only blank text, where the layout does not say that it may give none.
bool is_blank_reply(const Record& output, const OutputLayout& layout, const std::string& node) {
  const auto is_blank = [](const Record::Field& port) {
    return port.second.is_null() ||
           (port.second.kind() == RD_TEXT && boost::trim_copy(port.second.text()).empty());
  };
  const auto is_required = [&](const StoredPort& stored) {
    return is_within(stored.port.text, node) && !stored.fallback;
  };
  return std::ranges::all_of(output, is_blank) && std::ranges::any_of(layout, is_required);
}

/// JSON has no pictures and no bytes. Those from `files` are known by their files' digests, but a
/// table's cell may hold its own.
std::string digest_of_cells(const Record& output, const List& files) {
  std::string digests;
  map_leaves(output, [&](const Value& leaf) {
    const bool is_opaque = leaf.kind() == RD_IMAGE || leaf.kind() == RD_BYTES;
    if (is_opaque && std::ranges::find(files, leaf) == files.end()) {
      digests += leaf.kind() == RD_IMAGE ? digest_of(leaf.image()) : digest(leaf.bytes());
    }
    return leaf;
  });
  return digests;
}

/// All that one item's calls recall.
struct Inspection {
  std::map<std::string, std::string> calls;   ///< By path, which no timing can reorder.
  std::map<std::string, std::string> absent;  ///< By path, why there is nothing to recall.
  std::map<std::string, std::string> failed;  ///< Likewise, why the earlier run's call failed.

  std::string to_digest() const { return digest(to_json(Record({calls.begin(), calls.end()}))); }
};

}  // namespace

StoredOutputs::StoredOutputs(
    const Setting& stage,
    const Graph& graph,
    OutputLayout layout,
    std::span<const Reference> wanted,
    NodePaths tested,
    const Catalog& catalog)
    : whole_(graph), tested_(std::move(tested)) {
  const Setting& stored = stage.at("stored");
  if (stored.find("run") != nullptr) {
    replay_run(stored, layout);
    return;
  }
  stored.allow_only("'stored'", {"folder", "run"});
  if (layout.empty()) {
    stage.fail(
        fmt::format(
            "the stage '{}' needs 'outputs', to say where a folder keeps them: "
            R"(outputs = {{ "draw.image" = "{{{{ id }}}}.png" }}, where 'draw' is the node that )"
            "made them. If the graph has no such node, name the files in the table and use "
            R"(`redraft run`: compose.output = "FOLDER/{{{{id}}}}.png")",
            stage.name));
  }
  layout_ = std::move(layout);
  replaced_ =
      cut_.emplace(graph, layout_, wanted, stage.find("tested") != nullptr ? tested_ : NodePaths())
          .replaced();
  for (const StoredPort& port : layout_) {
    // A folder's node may stand for a whole graph, with the tested node inside.
    const std::string& node = graph.nodes[port.port.node].name;
    if (std::ranges::any_of(tested_, [&](const auto& path) { return is_within(path, node); })) {
      at_fault_for_gaps_.insert(node);
    }
  }
  for (const StoredPort& port : layout_) {
    const std::string& node = graph.nodes[port.port.node].name;
    if (stage.find("tested") == nullptr || at_fault_for_gaps_.contains(node)) {
      tested_.insert(node);
    }
  }
  source_ = folder_outputs(stored.at("folder"), layout_, catalog);
}

void StoredOutputs::replay_run(const Setting& stored, const OutputLayout& layout) {
  stored.allow_only("'stored', for a run,", {"run", "stage"});
  replaced_ = with_all_that_feeds(whole_, makers_in(whole_, layout, tested_));
  if (replaced_.empty()) {
    throw UsageError(
        whole_.where,
        fmt::format(
            "the graph '{}' has no editor; name the node whose outputs are to be judged in the "
            "stage's 'tested'",
            whole_.name));
  }
  refuse_unstored_ports();
  source_ = run_outputs(stored.at("run"), stored.at("stage"), fields_behind(whole_, replaced_));
}

/// They would come back as null, and their readers would be skipped in silence.
void StoredOutputs::refuse_unstored_ports() const {
  const GraphTypes types(whole_, {.open = true});
  const auto refuse = [&](const Reference& leaf) {
    if (leaf.kind != Reference::Kind::node || !replaces(whole_.nodes[leaf.node].name)) {
      return;
    }
    const Type type = types.type_of(leaf).element();
    if (type == Type("bytes") || type == Type("tensor")) {
      throw UsageError(
          leaf.where, fmt::format("a run does not store {}, which is {}", leaf.text, type.name()));
    }
  };
  for (const Node& node : whole_.nodes) {
    node.for_each_reference(refuse);
  }
}

void StoredOutputs::check(const GraphTypes& types) const {
  for (const StoredPort& stored : layout_) {
    stored.check(types);
  }
}

StoredOutputs::Recalled StoredOutputs::recall(
    const Item& item, const Lane& lane, const ReadFile& read) const {
  try {
    Answer answer{source_->recall(item, lane.path, read)};
    if (cut_ && tested_.contains(lane.path) && is_blank_reply(answer.output, layout_, lane.path)) {
      return {{{RD_UNREADABLE, std::move(answer.output), "the stored reply is empty"}}};
    }
    return {std::move(answer)};
  } catch (const rd::Error& error) {
    if (error.status() != RD_BAD_INPUT && error.status() != RD_UNREADABLE) {
      throw;
    }
    const bool counts = at_fault_for_gaps_.contains(lane.path);
    const rd_status status = counts ? error.status() : RD_BAD_INPUT;
    return {{{status, {{"at_fault", ""}}, error.what()}}, true};  // No input is to blame.
  }
}

Scheduler::StandIn StoredOutputs::stand_in(std::span<const Item> items) const {
  return [this, items](const std::string& path, const std::vector<Lane>& lanes) {
    std::optional<std::vector<Answer>> answers;
    if (replaces(path)) {
      answers.emplace();
      for (const Lane& lane : lanes) {
        console::throw_if_cancelled();
        answers->push_back(recall(items[lane.root], lane, read_output).answer);
        answers->back().transcript = source_->transcript(items[lane.root], lane.path);
      }
    }
    return answers;
  };
}

const OutputScan& StoredOutputs::scan(Dataset& dataset) {
  if (!scan_) {
    source_->open(dataset);
    OutputScan scan;
    dataset.for_each_batch([&](std::span<const Item> items) { scan_batch(items, scan); });
    source_->warn_of_gaps();
    scan_ = std::move(scan);
  }
  return *scan_;
}

/// Runs the graph itself, since only that tells which calls a loop or a condition asks for. The
/// nodes that are not replaced give nothing.
void StoredOutputs::scan_batch(std::span<const Item> items, OutputScan& scan) const {
  std::vector<Inspection> inspections(items.size());
  const auto inspect = [&](const Lane& lane) {
    std::string content;
    List files;
    Recalled recalled = recall(items[lane.root], lane, [&](const auto& file, FileKind kind) {
      files.push_back(probe_output(file, kind));
      content += digest_file(file);
      return files.back();
    });
    const Answer& answer = recalled.answer;
    content += digest_of_cells(answer.output, files);
    Inspection& inspection = inspections[lane.root];
    inspection.calls[lane.path] = content + to_json(answer.output) + answer.message;
    if (!answer.ok()) {
      (recalled.is_absent ? inspection.absent : inspection.failed)[lane.path] = answer.message;
    }
    return std::move(recalled.answer);
  };
  const auto answer_all = [&](const std::string& path, const std::vector<Lane>& lanes) {
    std::vector<Answer> answers(lanes.size());
    for (size_t i = 0; i < lanes.size() && replaces(path); ++i) {
      answers[i] = inspect(lanes[i]);
    }
    return std::optional(answers);
  };

  std::vector<Lane> lanes;
  for (size_t root = 0; root < items.size(); ++root) {
    if (!items[root].failure) {
      lanes.push_back({root, items[root].id, items[root].cells()});
    }
  }
  const Models none;
  Scheduler scheduler{.models = none, .stand_in = answer_all};
  for (const std::string& path : tested_) {
    scheduler.tested.try_emplace(path);
  }
  std::vector<LaneResult> results;
  const auto run = [&]() -> Task<> { results = co_await scheduler.run(graph(), lanes, {}); };
  boost::asio::io_context here;
  run_to_end(here, here.get_executor(), run());

  std::ranges::transform(inspections, std::back_inserter(scan.digests), &Inspection::to_digest);
  for (size_t i = 0; i < lanes.size(); ++i) {
    const Inspection& inspection = inspections[lanes[i].root];
    // A failed call that the tested model caused is its outcome, and nothing is missing.
    const auto& gaps =
        inspection.absent.empty() && results[i].fault ? inspection.failed : inspection.absent;
    if (!gaps.empty()) {
      scan.missing.push_back({lanes[i].id, gaps.begin()->first, gaps.begin()->second});
    }
  }
}

}  // namespace redraft
