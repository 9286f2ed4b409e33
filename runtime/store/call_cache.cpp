#include "store/call_cache.hpp"

#include <fmt/format.h>

#include "base/json.hpp"
#include "base/location.hpp"
#include "base/packed.hpp"
#include "base/writing.hpp"
#include "memory/host_image.hpp"
#include "store/sql.hpp"

namespace redraft {

namespace {

constexpr const char* cache_schema = R"sql(
  CREATE TABLE replies (key TEXT PRIMARY KEY, output TEXT);
  CREATE TABLE attachments (
    key TEXT REFERENCES replies ON DELETE CASCADE, position INTEGER, is_image INTEGER, content BLOB,
    PRIMARY KEY (key, position));
)sql";

/// Apart, since a cache of the same format may lack it.
constexpr const char* defaults_schema = R"sql(
  CREATE TABLE IF NOT EXISTS defaults (use TEXT, option TEXT, value TEXT, PRIMARY KEY (use, option));
)sql";

/// An image comes back as it went in, since its digest depends on whether it has pixels.
enum AttachmentKind : int { plain_bytes = 0, image_with_pixels = 1, undecoded_image = 2 };

struct Attachment {
  int kind;
  Bytes content;
};

Attachment encode(const Value& value) {
  if (is_undecoded(value)) {
    return {undecoded_image, source_of(value.image())};
  }
  if (value.kind() == RD_IMAGE) {
    return {image_with_pixels, png_of(value.image()).bytes()};
  }
  return {plain_bytes, value.bytes()};
}

Value decode(Attachment attachment) {
  if (attachment.kind == plain_bytes) {
    return std::move(attachment.content);
  }
  return (attachment.kind == undecoded_image ? open_image : load_image)(attachment.content);
}

Attachment read_attachment(SQLite::Statement& row) {
  const SQLite::Column content = row.getColumn(1);
  const auto* bytes = static_cast<const uint8_t*>(content.getBlob());
  return {row.getColumn(0).getInt(), {bytes, bytes + content.getBytes()}};
}

struct Encoded {
  std::string json;
  std::vector<Attachment> attachments;
};

/// Nothing for an output that holds a tensor.
std::optional<Encoded> encode_output(const Record& output) {
  Packed packed = pack(output);
  Encoded encoded{std::move(packed.json)};
  for (const Value& value : packed.attachments) {
    if (value.kind() == RD_TENSOR) {
      return std::nullopt;
    }
    encoded.attachments.push_back(encode(value));
  }
  return encoded;
}

/// False when the key is taken.
bool insert(sql::Connection& sqlite, const std::string& key, const Encoded& reply) {
  sqlite.execute("INSERT OR IGNORE INTO replies VALUES (?, ?)", key, reply.json);
  if (sqlite.getChanges() == 0) {
    return false;
  }
  for (int position = 0; const auto& [kind, content] : reply.attachments) {
    SQLite::Statement put(sqlite, "INSERT INTO attachments VALUES (?, ?, ?, ?)");
    put.bindNoCopy(4, content.data(), static_cast<int>(content.size()));
    SQLite::bind(put, key, position++, kind);
    put.exec();
  }
  return true;
}

}  // namespace

/// A write-ahead log is quicker, but its readers meet in shared memory, which machines do not
/// share. So it is only ever touched under an exclusive lock, which also needs no such memory.
CallCache::CallCache(const std::filesystem::path& folder, Access access)
    : file_(folder / file_name) {
  int version = 0;
  try {
    std::filesystem::create_directories(folder);
    std::optional<FolderLock> lock;
    if (access == Access::shared) {
      lock.emplace(folder, FolderLock::Contention::wait);
    }
    sqlite_ = std::make_unique<sql::Connection>(
        file_.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE, sql::busy_milliseconds);
    sqlite_->exec("PRAGMA locking_mode = EXCLUSIVE");
    sqlite_->exec(
        access == Access::sole ? "PRAGMA journal_mode = WAL"
                               : "PRAGMA journal_mode = TRUNCATE; PRAGMA locking_mode = NORMAL");
    sqlite_->exec("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = 1");
    version = sql::open_format(*sqlite_, true, cache_schema, format_version);
  } catch (const std::runtime_error& error) {
    throw UsageError(
        {file_},
        fmt::format(
            "cannot open the call cache: {}. Move it away, set REDRAFT_HOME to a folder that can "
            "be written, or set cache = false",
            error.what()));
  }
  if (version != format_version) {
    throw UsageError(
        {file_},
        fmt::format(
            "this call cache has format version {}, but this redraft reads version {}; use a later "
            "redraft, or another REDRAFT_HOME",
            version,
            format_version));
  }
}

CallCache::~CallCache() = default;

template <class Work>
auto CallCache::exclusively(Work work) {
  const std::scoped_lock lock(mutex_);
  try {
    return work();
  } catch (const SQLite::Exception& error) {
    throw rd::Error(RD_FATAL, fmt::format("the call cache {}: {}", file_.string(), error.what()));
  }
}

std::optional<Record> CallCache::find(const std::string& key) {
  std::optional<std::string> output;
  std::vector<Attachment> attachments;
  exclusively([&] {
    const auto take = [&](SQLite::Statement& row) {
      output = row.getColumn(2).getString();
      if (!row.getColumn(0).isNull()) {
        attachments.push_back(read_attachment(row));
      }
    };
    sqlite_->for_each_row(
        "SELECT is_image, content, output FROM replies LEFT JOIN attachments USING (key) "
        "WHERE key = ? ORDER BY position",
        take,
        key);
  });
  if (!output) {
    return std::nullopt;
  }
  Packed packed{std::move(*output)};
  for (Attachment& attachment : attachments) {
    packed.attachments.push_back(decode(std::move(attachment)));
  }
  return unpack(packed).record();
}

void CallCache::keep(std::span<const Entry> entries) {
  std::vector<std::optional<Encoded>> encoded;
  encoded.reserve(entries.size());
  for (const Entry& entry : entries) {
    encoded.push_back(encode_output(entry.output));
  }
  std::vector<const Entry*> beaten;
  exclusively([&] {
    SQLite::Transaction transaction(*sqlite_, SQLite::TransactionBehavior::IMMEDIATE);
    for (size_t i = 0; i < entries.size(); ++i) {
      if (encoded[i] && !insert(*sqlite_, entries[i].key, *encoded[i])) {
        beaten.push_back(&entries[i]);
      }
    }
    transaction.commit();
  });
  for (const Entry* entry : beaten) {
    entry->output = find(entry->key).value_or(entry->output);
  }
}

void CallCache::forget(const std::string& key) {
  exclusively([&] { sqlite_->execute("DELETE FROM replies WHERE key = ?", key); });
}

bool CallCache::rename(const std::string& from, const std::string& to) {
  return exclusively([&] {
    const auto one = [](SQLite::Statement& /*row*/) { return 1; };
    if (sqlite_->query("SELECT 1 FROM replies WHERE key = ?", one, from).empty()) {
      return false;
    }
    SQLite::Transaction transaction(*sqlite_, SQLite::TransactionBehavior::IMMEDIATE);
    sqlite_->exec("PRAGMA defer_foreign_keys = 1");
    sqlite_->execute("UPDATE OR IGNORE replies SET key = ? WHERE key = ?", to, from);
    if (sqlite_->getChanges() > 0) {
      sqlite_->execute("UPDATE attachments SET key = ? WHERE key = ?", to, from);
    }
    transaction.commit();
    return true;
  });
}

Record CallCache::first_defaults(const std::string& use, const Record& today) {
  return exclusively([&] {
    SQLite::Transaction transaction(*sqlite_, SQLite::TransactionBehavior::IMMEDIATE);
    sqlite_->exec(defaults_schema);
    for (const auto& [option, value] : today) {
      sqlite_->execute(
          "INSERT OR IGNORE INTO defaults VALUES (?, ?, ?)", use, option, to_json(value));
    }
    transaction.commit();
    const auto field = [](SQLite::Statement& row) {
      return Record::Field(row.getColumn(0).getString(), from_json(row.getColumn(1).getString()));
    };
    return Record(sqlite_->query("SELECT option, value FROM defaults WHERE use = ?", field, use));
  });
}

bool CallCache::began_with_replies() {
  const bool has_replies = exclusively(
      [&] { return sqlite_->execAndGet("SELECT EXISTS (SELECT 1 FROM replies)").getInt() != 0; });
  return first_defaults("the cache", {{"had_replies", has_replies}})["had_replies"].boolean();
}

}  // namespace redraft
