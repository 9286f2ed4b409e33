#include "store/database.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/scope/scope_fail.hpp>
#include <cmath>
#include <ranges>

#include "base/fields.hpp"
#include "base/json.hpp"
#include "base/location.hpp"
#include "store/delta.hpp"
#include "store/sql.hpp"

namespace redraft {

namespace {

constexpr int64_t page_size = 256;

constexpr const char* schema = R"sql(
  CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
  CREATE TABLE stages (
    name TEXT PRIMARY KEY, settings TEXT, done INTEGER, step INTEGER, drawn INTEGER, seconds REAL);
  CREATE TABLE items (
    stage TEXT, position INTEGER, id TEXT, status TEXT, details TEXT, PRIMARY KEY (stage, position));
  CREATE TABLE calls (
    stage TEXT, position INTEGER, node TEXT, status TEXT, message TEXT, output TEXT);
  CREATE INDEX calls_of_item ON calls (stage, position);
  CREATE TABLE metrics (
    stage TEXT, step INTEGER, name TEXT, mean REAL, n INTEGER, failed INTEGER,
    PRIMARY KEY (stage, step, name));
  CREATE TABLE rl_groups (
    stage TEXT, step INTEGER, kind TEXT, details TEXT, PRIMARY KEY (stage, step, kind));
)sql";

/// Apart, since a run of the same format may lack them.
constexpr const char* later_schema = R"sql(
  CREATE TABLE IF NOT EXISTS reads (
    stage TEXT, data TEXT, position INTEGER, key INTEGER, stamp TEXT, digest TEXT,
    PRIMARY KEY (stage, data, position)) WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS timings (
    stage TEXT, step INTEGER, name TEXT, mean REAL, n INTEGER, failed INTEGER,
    PRIMARY KEY (stage, step, name));
  CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, stage TEXT, text TEXT);
  CREATE TABLE IF NOT EXISTS transcripts (
    stage TEXT, kind TEXT, position INTEGER, deltas TEXT, PRIMARY KEY (stage, kind, position));
)sql";

std::string text(SQLite::Statement& row, int column) {
  return row.getColumn(column).getString();
}

std::string first_text(SQLite::Statement& row) {
  return text(row, 0);
}

int64_t integer(SQLite::Statement& row, int column) {
  return row.getColumn(column).getInt64();
}

/// SQLite stores NaN as null.
double real(SQLite::Statement& row, int column) {
  return row.getColumn(column).isNull() ? NAN : row.getColumn(column).getDouble();
}

/// As `to_record` has it.
std::string call_as_json(SQLite::Statement& row) {
  const std::string message = text(row, 3);
  return fmt::format(
      R"({}:{{"status":{},"output":{}{}}})",
      to_json(text(row, 1)),
      to_json(text(row, 2)),
      row.getColumn(4).getText(),
      message.empty() ? "" : R"(,"message":)" + to_json(message));
}

/// Up to the brace that opens its calls.
std::string start_of_item(const std::string& stage, SQLite::Statement& row) {
  const std::string_view details = row.getColumn(3).getText();
  const std::string_view fields = details.size() > 2 ? details.substr(1, details.size() - 2) : "";
  return fmt::format(
      R"({{"stage":{},"position":{},"id":{},"status":{},{}{}"calls":{{)",
      to_json(stage),
      integer(row, 0),
      to_json(text(row, 1)),
      to_json(text(row, 2)),
      fields,
      fields.empty() ? "" : ",");
}

/// With no closing brace.
std::string open_group(int64_t step, const std::string& kind, std::string_view details) {
  return fmt::format(
      R"({{"step":{},"kind":{},{})", step, to_json(kind), details.substr(1, details.size() - 2));
}

/// Adds any deltas, and the closing brace.
std::string closed(std::string open, const std::string& deltas) {
  if (!deltas.empty()) {
    open.append(R"(,"transcripts":)").append(deltas);
  }
  open += '}';
  return open;
}

/// `group` without the transcripts of its rollouts' calls.
Record without_transcripts(Record group) {
  List rollouts = group["rollouts"].list();
  for (Value& one : rollouts) {
    Record rollout = one.record();
    Record calls;
    for (const auto& [path, call] : rollout["calls"].record()) {
      calls.set(path, without_field(call.record(), "transcript"));
    }
    rollout.set("calls", std::move(calls));
    one = std::move(rollout);
  }
  group.set("rollouts", std::move(rollouts));
  return group;
}

constexpr const char* select_items =
    "SELECT position, id, status, details FROM items "
    "WHERE stage = ? AND position >= ? ORDER BY position LIMIT ?";

constexpr const char* select_calls =
    "SELECT position, node, status, message, output FROM calls "
    "WHERE stage = ? AND position >= ? AND position < ? ORDER BY position, node";

}  // namespace

Record to_record(std::span<const CallRow> calls) {
  Record record;
  for (const CallRow& call : calls) {
    Record entry{{"status", call.status}, {"output", call.output}};
    if (!call.message.empty()) {
      entry.set("message", call.message);
    }
    if (!call.transcript.is_null()) {
      entry.set("transcript", call.transcript);
    }
    record.set(call.node, std::move(entry));
  }
  return record;
}

Database::Database(const std::filesystem::path& file, bool writable) {
  int version = 0;
  try {
    // Even a reader may have to roll back what a killed run left half written.
    const int mode = SQLite::OPEN_READWRITE | (writable ? SQLite::OPEN_CREATE : 0);
    sqlite_ = std::make_unique<sql::Connection>(file.string(), mode, sql::busy_milliseconds);
    const std::string all_tables = std::string(schema) + later_schema;
    version = sql::open_format(*sqlite_, writable, all_tables.c_str(), format_version);
    if (writable && version == format_version) {
      sqlite_->exec(later_schema);
    }
    has_transcripts_ = sqlite_->tableExists("transcripts");
  } catch (const SQLite::Exception& error) {
    throw UsageError({file}, fmt::format("cannot open the run's database: {}", error.what()));
  }
  if (version != format_version) {
    throw UsageError(
        {file},
        fmt::format(
            "this run has format version {}, but this redraft reads version {}; use the redraft "
            "that wrote it, or a later one",
            version,
            format_version));
  }
}

Database::~Database() = default;

Value Database::fact(const std::string& name) const {
  const auto held = sqlite_->lock();
  if (!facts_.contains(name)) {
    const auto convert = [](auto& row) { return from_json(text(row, 0)); };
    const List values = sqlite_->query("SELECT value FROM facts WHERE name = ?", convert, name);
    facts_[name] = values.empty() ? Value() : values.front();
  }
  return facts_[name];
}

/// The file is not written when the fact stays the same.
void Database::set_fact(const std::string& name, const Value& value) {
  sqlite_->transaction([&] {
    facts_.erase(name);
    sqlite_->execute(
        "INSERT INTO facts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2 WHERE value != ?2",
        name,
        to_json(value));
  });
}

void Database::set_facts(const std::function<void()>& set) {
  const auto held = sqlite_->lock();
  const boost::scope::scope_fail forget_what_was_undone([this] { facts_.clear(); });
  sqlite_->transaction(set);
}

std::vector<StageRow> Database::stages() const {
  return sqlite_->query("SELECT * FROM stages ORDER BY rowid", [](auto& row) {
    return StageRow{
        text(row, 0),
        from_json(text(row, 1)),
        integer(row, 2) != 0,
        integer(row, 3),
        integer(row, 4),
        real(row, 5)};
  });
}

void Database::commit(
    const StageRow& stage,
    std::span<const ItemRow> items,
    std::span<const MetricRow> metrics,
    std::span<const GroupRow> groups,
    const Record& facts) {
  const std::string& name = stage.name;
  const boost::scope::scope_fail forget_undone_passages([this] {
    const auto held = sqlite_->lock();
    deltas_.reset();
  });
  sqlite_->transaction([&] {
    sqlite_->execute(
        "INSERT INTO stages VALUES (?1, ?2, ?3, ?4, ?5, ?6) "
        "ON CONFLICT DO UPDATE SET settings = ?2, done = ?3, step = ?4, drawn = ?5, seconds = ?6",
        name,
        to_json(stage.settings),
        stage.done ? 1 : 0,
        stage.step,
        stage.drawn,
        stage.seconds);
    for (const ItemRow& item : items) {
      put_item(name, item);
    }
    for (const MetricRow& metric : metrics) {
      sqlite_->execute(
          metric.name.starts_with(timing_prefix) ? "INSERT INTO timings VALUES (?, ?, ?, ?, ?, ?)"
                                                 : "INSERT INTO metrics VALUES (?, ?, ?, ?, ?, ?)",
          name,
          metric.step,
          metric.name,
          metric.mean,
          metric.n,
          metric.failed);
    }
    for (const GroupRow& group : groups) {
      put_group(name, group);
    }
    for (const auto& [fact, value] : facts) {
      set_fact(fact, value);
    }
    put_noted_reads();
  });
  if (listener_) {
    listener_();
  }
}

void Database::remove_stage(const std::string& stage) {
  const char* tables =
      "SELECT t.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE c.name = 'stage'";
  sqlite_->transaction([&] {
    for (const std::string& table : sqlite_->query(tables, first_text)) {
      sqlite_->execute(
          fmt::format("DELETE FROM {} WHERE instr(stage || '.', ? || '.') = 1", table), stage);
    }
    sqlite_->execute("DELETE FROM stages WHERE name = ?", stage);
    deltas_.reset();
  });
}

void Database::put_item(const std::string& stage, const ItemRow& item) {
  sqlite_->execute(
      "REPLACE INTO items VALUES (?, ?, ?, ?, ?)",
      stage,
      item.position,
      item.id,
      item.status,
      to_json(item.details));
  sqlite_->execute("DELETE FROM calls WHERE stage = ? AND position = ?", stage, item.position);
  for (const CallRow& call : item.calls) {
    sqlite_->execute(
        "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?)",
        stage,
        item.position,
        call.node,
        call.status,
        call.message,
        to_json(call.output));
  }
  sqlite_->execute(
      "DELETE FROM transcripts WHERE stage = ? AND kind = '' AND position = ?",
      stage,
      item.position);
  if (std::ranges::all_of(item.calls, &Value::is_null, &CallRow::transcript)) {
    return;
  }
  const std::string json = open_items(stage, item.position, 1).front().json;
  TextIndex context;
  context.add(0, json);
  sqlite_->execute(
      "INSERT INTO transcripts VALUES (?, '', ?, ?)",
      stage,
      item.position,
      deltas_of(stage, to_record(item.calls), context));
}

void Database::put_group(const std::string& stage, const GroupRow& group) {
  const std::string details = to_json(without_transcripts(group.details.record()));
  sqlite_->execute(
      "INSERT INTO rl_groups VALUES (?, ?, ?, ?)", stage, group.step, group.kind, details);
  const std::string json = open_group(group.step, group.kind, details);
  TextIndex context;
  context.add(0, json);
  std::vector<std::string> deltas;
  for (const Value& rollout : group.details["rollouts"].list()) {
    deltas.push_back(deltas_of(stage, rollout["calls"].record(), context));
  }
  sqlite_->execute(
      "REPLACE INTO transcripts VALUES (?, ?, ?, ?)",
      stage,
      group.kind,
      group.step,
      fmt::format("[{}]", fmt::join(deltas, ",")));
}

std::string Database::deltas_of(
    const std::string& stage, const Record& calls, const TextIndex& context) {
  if (std::exchange(deltas_stage_, stage) != stage || !deltas_) {
    deltas_ = std::make_unique<DeltaWriter>();
  }
  const auto store = [&](const std::string& passage) {
    sqlite_->execute("INSERT INTO passages (stage, text) VALUES (?, ?)", stage, passage);
    return sqlite_->getLastInsertRowid();
  };
  std::vector<std::string> fields;
  for (const auto& [path, call] : calls) {
    if (const Value& transcript = call["transcript"]; !transcript.is_null()) {
      fields.push_back(
          to_json(path) + ":" + deltas_->write(to_json(transcript), path, context, store));
    }
  }
  return fmt::format("{{{}}}", fmt::join(fields, ","));
}

void Database::put_noted_reads() {
  std::unique_lock lock(reads_mutex_);
  const auto reads = std::exchange(unstored_reads_, {});
  lock.unlock();
  for (const auto& [reader, read] : reads) {
    sqlite_->execute(
        "INSERT INTO reads VALUES (?1, ?2, ?3, ?4, ?5, ?6) "
        "ON CONFLICT DO UPDATE SET key = ?4, stamp = ?5, digest = ?6 WHERE digest = ''",
        reader,
        read.data,
        read.position,
        read.key,
        read.stamp,
        read.digest);
  }
}

void Database::note_read(const std::string& stage, ReadRow read) {
  const std::scoped_lock lock(reads_mutex_);
  unstored_reads_.emplace_back(stage, std::move(read));
}

std::vector<ReadRow> Database::reads(
    const std::string& stage, const std::string& data, int64_t begin, int64_t count) const {
  return sqlite_->query(
      "SELECT position, key, stamp, digest FROM reads "
      "WHERE stage = ? AND data = ? AND position >= ? ORDER BY position LIMIT ?",
      [&](auto& row) {
        return ReadRow{data, integer(row, 0), integer(row, 1), text(row, 2), text(row, 3)};
      },
      stage,
      data,
      begin,
      count);
}

void Database::revise_reads(
    const std::string& stage,
    std::span<const ReadRow> unchanged,
    std::span<const ReadRow> changed,
    bool with_items) {
  if (unchanged.empty() && changed.empty()) {
    return;
  }
  List keys;
  std::ranges::transform(changed, std::back_inserter(keys), &ReadRow::key);
  const std::string stale =
      "FROM reads WHERE stage = ?1 AND key IN (SELECT value FROM json_each(?2))";
  std::vector<std::string> statements;
  if (with_items) {
    statements = {
        "UPDATE stages SET done = 0 WHERE name = ?1 AND EXISTS (SELECT 1 " + stale + ")",
        "DELETE FROM items WHERE stage = ?1 AND position IN (SELECT position " + stale + ")",
        "DELETE FROM calls WHERE stage = ?1 AND position IN (SELECT position " + stale + ")",
        "DELETE FROM transcripts WHERE stage = ?1 AND kind = '' AND position IN (SELECT position " +
            stale + ")"};
  }
  statements.push_back("DELETE " + stale);
  sqlite_->transaction([&] {
    for (const ReadRow& read : unchanged) {
      sqlite_->execute(
          "REPLACE INTO reads VALUES (?, ?, ?, ?, ?, ?)",
          stage,
          read.data,
          read.position,
          read.key,
          read.stamp,
          read.digest);
    }
    for (const std::string& sql : statements) {
      sqlite_->execute(sql, stage, to_json(keys));
    }
  });
}

std::set<int64_t> Database::positions(
    const std::string& stage, int64_t begin, int64_t end, bool with_failed) const {
  const std::vector<int64_t> found = sqlite_->query(
      "SELECT position FROM items "
      "WHERE stage = ? AND position >= ? AND position < ? AND (? OR status = 'ok')",
      [](auto& row) { return integer(row, 0); },
      stage,
      begin,
      end,
      with_failed ? 1 : 0);
  return {found.begin(), found.end()};
}

bool Database::has_success(const std::string& stage) const {
  const char* sql = "SELECT position FROM items WHERE stage = ? AND status = 'ok' LIMIT 1";
  return !sqlite_->query(sql, first_text, stage).empty();
}

std::vector<ItemRow> Database::items(const std::string& stage, int64_t begin, int64_t count) const {
  return sqlite_->query(
      select_items,
      [](auto& row) {
        return ItemRow{
            integer(row, 0), text(row, 1), text(row, 2), from_json(text(row, 3)).record()};
      },
      stage,
      begin,
      count);
}

/// By pages, so that a slow reader holds neither the file's lock nor all of its rows.
void Database::for_each_item(
    const std::string& stage, const std::function<void(ItemRow&)>& visit) const {
  for (std::vector<ItemRow> page = items(stage, 0, page_size); !page.empty();
       page = items(stage, page.back().position + 1, page_size)) {
    std::ranges::for_each(page, visit);
  }
}

void Database::for_each_whole_item(
    const std::string& stage, const std::function<bool(ItemRow&)>& visit) const {
  for_each_item_as_json(stage, Transcripts::written_out, [&](std::string_view json) {
    const Value whole = from_json(json);
    ItemRow item{
        whole["position"].integer(), whole["id"].text(), whole["status"].text(), whole.record()};
    for (const char* name : {"stage", "position", "id", "status", "calls"}) {
      item.details = without_field(item.details, name);
    }
    for (const auto& [node, call] : whole["calls"].record()) {
      const std::string message = call["message"].is_null() ? "" : call["message"].text();
      item.calls.push_back(
          {node, call["status"].text(), message, call["output"], call["transcript"]});
    }
    return visit(item);
  });
}

std::vector<Database::OpenItem> Database::open_items(
    const std::string& stage, int64_t begin, int64_t count) const {
  const auto convert = [&](auto& row) {
    return OpenItem{integer(row, 0), start_of_item(stage, row)};
  };
  std::vector<OpenItem> page = sqlite_->query(select_items, convert, stage, begin, count);
  const auto add_call = [&](SQLite::Statement& row) {
    for (OpenItem& item :
         std::ranges::equal_range(page, integer(row, 0), {}, &OpenItem::position)) {
      item.json.append(item.call_ends.empty() ? "" : ",").append(call_as_json(row));
      item.call_ends.emplace_back(text(row, 1), item.json.size() - 1);
    }
  };
  sqlite_->for_each_row(
      select_calls, add_call, stage, begin, page.empty() ? begin : page.back().position + 1);
  for (OpenItem& item : page) {
    item.json += '}';
  }
  return page;
}

std::string Database::deltas_at(
    const std::string& stage, const std::string& kind, int64_t position) const {
  const char* sql = "SELECT deltas FROM transcripts WHERE stage = ? AND kind = ? AND position = ?";
  std::string deltas;
  if (has_transcripts_) {
    sqlite_->for_each_row(sql, [&](auto& row) { deltas = text(row, 0); }, stage, kind, position);
  }
  return deltas;
}

std::string Database::written_out(
    OpenItem item, const std::string& deltas, std::map<int64_t, std::string>& passages) const {
  if (deltas.empty()) {
    return closed(std::move(item.json), deltas);
  }
  const auto passage = [&](int64_t id) -> std::string_view {
    if (!passages.contains(id)) {
      passages[id] = sqlite_->query("SELECT text FROM passages WHERE id = ?", first_text, id).at(0);
    }
    return passages[id];
  };
  const Value by_path = from_json(deltas);
  std::string json;
  size_t copied = 0;
  for (const auto& [path, end] : item.call_ends) {
    if (const Value& delta = by_path[path]; !delta.is_null()) {
      json.append(item.json, copied, end - copied).append(R"(,"transcript":)");
      json += expand_delta(delta.list(), item.json, passage);
      copied = end;
    }
  }
  json.append(item.json, copied) += '}';
  return json;
}

std::vector<std::pair<int64_t, std::string>> Database::items_as_json(
    const std::string& stage, int64_t begin, int64_t count, Transcripts form) const {
  // A long prompt may be in every transcript, though it is stored once.
  constexpr size_t most_bytes = size_t{4} << 20;
  std::vector<std::pair<int64_t, std::string>> page;
  std::map<int64_t, std::string> passages;
  size_t bytes = 0;
  sqlite_->read_at_once([&] {
    for (OpenItem& item : open_items(stage, begin, count)) {
      const int64_t position = item.position;
      const std::string deltas = deltas_at(stage, "", position);
      page.emplace_back(
          position,
          form == Transcripts::as_deltas ? closed(std::move(item.json), deltas)
                                         : written_out(std::move(item), deltas, passages));
      bytes += page.back().second.size();
      if (form == Transcripts::written_out && bytes > most_bytes) {
        break;
      }
    }
  });
  return page;
}

void Database::for_each_item_as_json(
    const std::string& stage,
    Transcripts form,
    const std::function<bool(std::string_view)>& visit) const {
  auto page = items_as_json(stage, 0, page_size, form);
  while (!page.empty() && std::ranges::all_of(page | std::views::values, visit)) {
    // No more than the last page had room for, so that few are read twice.
    const int64_t count = std::min(page_size, std::ssize(page) + 1);
    page = items_as_json(stage, page.back().first + 1, count, form);
  }
}

std::string Database::item_as_json(
    const std::string& stage, int64_t position, Transcripts form) const {
  return items_as_json(stage, position, 1, form).at(0).second;
}

std::vector<std::string> Database::groups_as_json(const std::string& stage) const {
  return sqlite_->query(
      "SELECT step, kind, details FROM rl_groups WHERE stage = ? ORDER BY rowid",
      [&](auto& row) {
        const int64_t step = integer(row, 0);
        return closed(
            open_group(step, text(row, 1), text(row, 2)), deltas_at(stage, text(row, 1), step));
      },
      stage);
}

void Database::for_each_passage(
    const std::string& stage, const std::function<bool(int64_t, std::string)>& visit) const {
  const char* sql = "SELECT id, text FROM passages WHERE stage = ? AND id > ? ORDER BY id LIMIT 1";
  const auto convert = [](auto& row) { return std::pair(integer(row, 0), text(row, 1)); };
  for (int64_t last = 0; has_transcripts_;) {
    auto next = sqlite_->query(sql, convert, stage, last);
    if (next.empty() || !visit(next.front().first, std::move(next.front().second))) {
      return;
    }
    last = next.front().first;
  }
}

std::vector<CallRow> Database::calls(const std::string& stage, int64_t position) const {
  const auto convert = [](auto& row) {
    return CallRow{text(row, 1), text(row, 2), text(row, 3), from_json(text(row, 4))};
  };
  return sqlite_->query(select_calls, convert, stage, position, position + 1);
}

std::map<std::string, int64_t> Database::call_counts(const std::string& stage) const {
  const auto counts = sqlite_->query(
      "SELECT node, count(*) FROM calls WHERE stage = ? GROUP BY node",
      [](auto& row) { return std::pair(text(row, 0), integer(row, 1)); },
      stage);
  return {counts.begin(), counts.end()};
}

std::vector<MetricRow> Database::metrics(const std::string& stage, int64_t from_step) const {
  return sqlite_->query(
      "SELECT step, name, mean, n, failed FROM metrics WHERE stage = ? AND step >= ? ORDER BY "
      "rowid",
      [](auto& row) {
        return MetricRow{
            integer(row, 0), text(row, 1), real(row, 2), integer(row, 3), integer(row, 4)};
      },
      stage,
      from_step);
}

std::vector<CurvePoint> Database::curves(const std::string& stage, int64_t width) const {
  const auto held = sqlite_->lock();
  const auto convert = [](auto& row) {
    return CurvePoint{text(row, 0), integer(row, 1), real(row, 2), real(row, 3), real(row, 4)};
  };
  std::vector<CurvePoint> points;
  for (const char* table : {"metrics", "timings"}) {
    if (sqlite_->tableExists(table)) {
      const std::string sql = fmt::format(
          "SELECT name, max(step), sum(mean * n) / sum(n), min(mean), max(mean) FROM {} WHERE "
          "stage = ? AND n > 0 AND mean NOT NULL GROUP BY step / ?, name ORDER BY min(rowid)",
          table);
      std::ranges::move(sqlite_->query(sql, convert, stage, width), std::back_inserter(points));
    }
  }
  return points;
}

}  // namespace redraft
