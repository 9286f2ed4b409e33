#include "host/shared_server.hpp"

#include <fmt/format.h>

#include "base/console.hpp"
#include "memory/size.hpp"

namespace redraft {

namespace {

Ledger& shared_ledger(const Choice& choice) {
  require_present(choice.device, choice.table.at("shares").where);
  return ledger_of(choice.device);
}

rd_sampler sampler_table(const Instance& instance) {
  if (!instance.has_table(RD_SAMPLER_ID)) {
    instance.choice().table.at("shares").fail(
        instance.choice().use() + " cannot put its server to sleep, as openai/chat can");
  }
  return instance.table<rd_sampler>(RD_SAMPLER_ID);
}

}  // namespace

SharedServer::SharedServer(const std::string& name, const Choice& choice, size_t bytes)
    : control_(name, choice, 0, 1),
      table_(sampler_table(control_)),
      bytes_(bytes),
      ledger_(shared_ledger(choice)),
      account_(ledger_.account(name)) {
  sleep();
  residency_.emplace(manager_of(choice.device), account_);
  residency_->allow_parking({[this] { sleep(); }, [this] { wake(); }});
  residency_->start_parked(bytes);
}

SharedServer::~SharedServer() {
  residency_.reset();
  if (charge_ != nullptr) {
    ledger_.deallocate(charge_);
    return;
  }
  try {
    ledger_.trim();
    control_.invoke(Work::upkeep, table_.wake);
  } catch (const std::exception& error) {
    console::warn(fmt::format("the server is left asleep: {}", error.what()));
  }
}

void SharedServer::lend_device(const std::function<void()>& calls) {
  const Manager::Lease lease(residency_.value(), Work::calling);
  calls();
}

void SharedServer::sleep() {
  control_.invoke(Work::upkeep, table_.sleep);
  if (charge_ != nullptr) {
    ledger_.deallocate(std::exchange(charge_, nullptr));
  }
}

void SharedServer::wake() {
  charge_ = charge_ != nullptr ? charge_ : ledger_.charge(bytes_, account_);
  if (charge_ == nullptr) {
    control_.throw_fatal(
        RD_FATAL,
        fmt::format(
            "it needs {} to wake, and only {} of the budget is left; raise memory.{}",
            format_size(bytes_),
            format_size(ledger_.budget() - ledger_.total().now()),
            device_name(control_.choice().device)));
  }
  ledger_.trim();
  control_.invoke(Work::upkeep, table_.wake);
}

}  // namespace redraft
