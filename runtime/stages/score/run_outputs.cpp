// Outputs in an earlier run's folder: each call that it stored.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/json.hpp"
#include "memory/host_image.hpp"
#include "stages/score/output_source.hpp"
#include "stages/score/pairing.hpp"
#include "store/run_folder.hpp"

namespace redraft {

namespace {

namespace fs = std::filesystem;

/// `value` with `change` applied to the file of each picture that `RunFolder::storable` wrote.
Value map_pictures(const Value& value, const std::function<Value(const fs::path&)>& change) {
  if (value.kind() == RD_LIST) {
    List list;
    for (const Value& element : value.list()) {
      list.push_back(map_pictures(element, change));
    }
    return list;
  }
  if (value.kind() != RD_RECORD) {
    return value;
  }
  if (const std::optional<std::string> file = stored_picture(value)) {
    return change(*file);
  }
  Record record;
  for (const auto& [name, field] : value.record()) {
    record.set(name, map_pictures(field, change));
  }
  return record;
}

rd_status status_named(const std::string& name) {
  rd_status status = RD_OK;
  while (status < RD_FATAL && status_name(status) != name) {
    ++status;
  }
  return status;
}

class RunOutputs final : public OutputSource {
 public:
  RunOutputs(const Setting& run, const Setting& stage, std::set<std::string> fields)
      : run_(run.path()),
        stage_(stage.choice("eval stage of the earlier run", eval_stages_of(run_))),
        fields_(std::move(fields)),
        database_(RunFolder::read(run_)) {}

  void open(Dataset& items) override {
    std::vector<ItemContent> ours;
    std::vector<ItemContent> theirs;
    std::vector<int64_t> positions;
    const auto read_both = [&](const ByPixels& by_pixels) {
      ours = theirs = {};
      positions = {};
      items.for_each([&](const Item& item) { ours.emplace_back(item.fields, by_pixels); });
      database_.for_each_item(stage_, [&](const ItemRow& row) {
        theirs.emplace_back(row.details["item"].record(), by_pixels);
        positions.push_back(row.position);
      });
    };
    read_both({});
    if (const ByPixels doubtful{unshared_pictures(ours, theirs), run_}; !doubtful.digests.empty()) {
      read_both(doubtful);
    }
    const FieldNames stored = fields_in(theirs);
    const Pairing pairing = pair_items(ours, theirs, fields_);
    for (size_t i = 0; i < ours.size(); ++i) {
      const std::optional<size_t> partner = pairing.partners[i];
      const auto differs = [&](const std::string& field) {
        return stored.contains(field) && ours[i].hash_of(field) != theirs[*partner].hash_of(field);
      };
      if (!partner) {
        rows_.emplace_back(
            fmt::format("the run has no item of this {}", ours[i].id ? "id" : "content"));
      } else if (
          const auto field = std::ranges::find_if(fields_, differs); field != fields_.end()) {
        rows_.emplace_back(
            fmt::format("the run's item of this id has another '{}'; use the same data", *field));
      } else {
        rows_.emplace_back(positions[*partner]);
      }
    }
  }

  Result recall(const Item& item, const std::string& call, const ReadFile& read) override {
    const std::vector<CallRow> calls = calls_of(item);
    const auto found = std::ranges::find(calls, call, &CallRow::node);
    if (found == calls.end()) {
      std::vector<std::string> made;
      std::ranges::transform(calls, std::back_inserter(made), &CallRow::node);
      throw rd::bad_input(
          fmt::format("the run did not call '{}' for it, only [{}]", call, fmt::join(made, ", ")));
    }
    const Value output = map_pictures(found->output, [&](const fs::path& file) {
      return as_it_was(file, read(run_ / file, FileKind::image).image());
    });
    return {status_named(found->status), output.record(), found->message};
  }

  /// No score rests on it, so a picture that is gone only leaves a gap.
  Value transcript(const Item& item, const std::string& call) override {
    const auto* position = std::get_if<int64_t>(&rows_.at(item.position));
    if (position == nullptr) {
      return {};
    }
    const Value stored =
        from_json(database_.item_as_json(stage_, *position, Database::Transcripts::written_out));
    return map_pictures(stored["calls"][call]["transcript"], [&](const fs::path& file) {
      return fs::exists(run_ / file) ? as_it_was(file, read_image(run_ / file)) : Value();
    });
  }

 private:
  /// A picture that had pixels gets them again, and with them its digest and its cached replies.
  static Value as_it_was(const fs::path& file, const Image& image) {
    return is_named_by_pixels(file, image) ? with_pixels(image) : image;
  }

  std::vector<CallRow> calls_of(const Item& item) const {
    const auto& row = rows_.at(item.position);
    if (const auto* absence = std::get_if<std::string>(&row)) {
      throw rd::bad_input(*absence);
    }
    return database_.calls(stage_, std::get<int64_t>(row));
  }

  fs::path run_;
  std::string stage_;
  std::set<std::string> fields_;
  Database database_;

  /// By the position of the item: that of its row in the run, or why it has none.
  std::vector<std::variant<int64_t, std::string>> rows_;
};

}  // namespace

std::unique_ptr<OutputSource> run_outputs(
    const Setting& run, const Setting& stage, std::set<std::string> fields) {
  return std::make_unique<RunOutputs>(run, stage, std::move(fields));
}

std::vector<std::string> eval_stages_of(const fs::path& run) {
  std::vector<StageRow> stages = RunFolder::read(run).stages();
  std::erase_if(stages, [](const StageRow& stage) { return stage.settings["kind"] != "eval"; });
  return names_of(stages);
}

}  // namespace redraft
