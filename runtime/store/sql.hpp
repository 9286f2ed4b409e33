// Statements with bound arguments, for the store's databases.
#pragma once

#include <SQLiteCpp/SQLiteCpp.h>
#include <SQLiteCpp/VariadicBind.h>

#include <boost/scope/defer.hpp>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

namespace redraft::sql {

constexpr int busy_milliseconds = 60'000;

/// Prepares each statement once, and runs one statement or transaction at a time.
class Connection : public SQLite::Database {
 public:
  using SQLite::Database::Database;

  std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(mutex_); }

  void for_each_row(std::string_view sql, const auto& visit, const auto&... arguments) {
    const auto held = lock();
    auto found = statements_.find(sql);
    if (found == statements_.end()) {
      found = statements_.try_emplace(std::string(sql), *this, std::string(sql)).first;
    }
    SQLite::Statement& statement = found->second;
    const boost::scope::defer_guard unlock_the_file([&] { statement.tryReset(); });
    if constexpr (sizeof...(arguments) > 0) {
      SQLite::bind(statement, arguments...);
    }
    while (statement.executeStep()) {
      visit(statement);
    }
  }

  /// Each row, as `convert` makes it.
  auto query(std::string_view sql, const auto& convert, const auto&... arguments) {
    std::vector<decltype(convert(std::declval<SQLite::Statement&>()))> rows;
    for_each_row(sql, [&](SQLite::Statement& row) { rows.push_back(convert(row)); }, arguments...);
    return rows;
  }

  void execute(std::string_view sql, const auto&... arguments) {
    for_each_row(sql, [](SQLite::Statement& /*row*/) {}, arguments...);
  }

  /// What `read` queries is of one moment, whatever another process commits.
  void read_at_once(const std::function<void()>& read) {
    const auto held = lock();
    execute("SAVEPOINT reading");
    const boost::scope::defer_guard end([this] { tryExec("RELEASE reading"); });
    read();
  }

  /// All or nothing. One within another is a part of that.
  void transaction(const std::function<void()>& write) try {
    const auto held = lock();
    if (is_writing_) {
      return write();
    }
    is_writing_ = true;
    const boost::scope::defer_guard end([this] { is_writing_ = false; });
    SQLite::Transaction whole(*this);
    write();
    whole.commit();
  } catch (const SQLite::Exception& error) {
    // SQLite's own message names no file.
    throw std::runtime_error("cannot write " + getFilename() + ": " + error.what());
  }

 private:
  std::recursive_mutex mutex_;
  std::map<std::string, SQLite::Statement, std::less<>> statements_;
  bool is_writing_ = false;
};

/// The file's format version. An empty file that may be written first gets `schema` and `version`.
inline int open_format(SQLite::Database& sqlite, bool writable, const char* schema, int version) {
  const int found = sqlite.execAndGet("PRAGMA user_version").getInt();
  if (found != 0 || !writable ||
      sqlite.execAndGet("SELECT count(*) FROM sqlite_master").getInt() > 0) {
    return found;
  }
  SQLite::Transaction transaction(sqlite);
  sqlite.exec(schema);
  sqlite.exec("PRAGMA user_version = " + std::to_string(version));
  transaction.commit();
  return version;
}

}  // namespace redraft::sql
