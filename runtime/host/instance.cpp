#include "host/instance.hpp"

#include <fmt/format.h>

#include <ranges>
#include <redraft/cxx/marshal.hpp>

#include "host/host_table.hpp"
#include "host/isolation/proxy.hpp"
#include "host/library.hpp"
#include "memory/size.hpp"

namespace redraft {

namespace {

/// The nearest thing that the user wrote to an option such as "lora.rank".
const Setting& blamed_setting(const Setting& table, std::string_view option) {
  const Setting* blamed = &table;
  for (const auto key : std::views::split(option, '.')) {
    const Setting* child = find_named(blamed->children, {key.begin(), key.end()});
    if (child == nullptr) {
      break;
    }
    blamed = child;
  }
  return *blamed;
}

Ledger& ledger_for(const Choice& choice) {
  if (!choice.component->uses_device) {
    return host_ledger();
  }
  require_present(choice.device, blamed_setting(choice.table, "device").where);
  return ledger_of(choice.device);
}

}  // namespace

Instance::Instance(std::string name, Choice choice, uint64_t seed, int threads)
    : name_(std::move(name)),
      choice_(std::move(choice)),
      threads_(threads),
      ledger_(ledger_for(choice_)),
      account_(ledger_.account(name_)) {
  if (choice_.component->uses_device) {
    residency_.emplace(manager_of(choice_.device), account_);
  }
  try {
    retry_on_oom([&] { enter([&](void* /*self*/) { create(seed, threads); }); });
  } catch (const rd::Error& error) {
    if (error.status() == RD_BAD_INPUT || error.status() == RD_OUT_OF_MEMORY) {
      blamed_setting(choice_.table, error.option()).fail(explain(error.status(), error.what()));
    }
    throw_fatal(error.status(), error.what());
  }
  if (component_.call == nullptr && !choice_.component->prompted) {
    destroy();
    throw UsageError(choice_.plugin->library_where, choice_.use() + " has no `call` function");
  }
  offer_to_park();
}

void Instance::create(uint64_t seed, int threads) {
  if (choice_.isolated) {
    const child::Proxy proxy = child::create_proxy(name_, choice_, seed, threads);
    component_ = proxy.component;
    self_ = proxy.self;
    return;
  }
  component_ = load_component(*choice_.plugin, choice_.component->name);
  if (component_.create == nullptr) {
    return;
  }
  rd::Lender lender;
  const rd_setup setup{
      sizeof(rd_setup),
      &host_table(),
      lender.lend(choice_.options),
      rd::to_c(choice_.plugin->folder.native()),
      seed,
      choice_.device,
      static_cast<uint32_t>(threads),
      choice_.memory()};
  rd::checked([&](const rd_error* error) { return component_.create(&setup, &self_, error); });
}

void Instance::offer_to_park() {
  const rd_memory functions =
      has_table(RD_MEMORY_ID) ? table<rd_memory>(RD_MEMORY_ID) : rd_memory{};
  if (!residency_ || functions.park == nullptr || functions.restore == nullptr) {
    return;
  }
  const auto move = [this](std::string_view verb, const auto& function) {
    try {
      rd::checked(function);
    } catch (const rd::Error& error) {
      throw rd::Error(
          ends_the_run(error.status()) ? error.status() : RD_FATAL,
          fmt::format("cannot {} '{}': {}", verb, name_, error.what()));
    }
  };
  const auto park = [=, this] {
    move("park", [&](const rd_error* error) {
      return functions.park(self_, rd::to_c(parking_folder().native()), error);
    });
  };
  const auto restore = [=, this] {
    move("restore", [&](const rd_error* error) { return functions.restore(self_, error); });
  };
  residency_->allow_parking({park, restore});
}

const std::filesystem::path& Instance::parking_folder() {
  try {
    return (parking_folder_ ? *parking_folder_ : parking_folder_.emplace()).path();
  } catch (const std::system_error& error) {
    throw rd::Error(
        RD_FATAL,
        fmt::format("{}; set REDRAFT_HOME to a folder on a disk with room", error.what()));
  }
}

Instance::~Instance() {
  destroy();
}

void Instance::destroy() {
  residency_.reset();  // So that a parked model is not restored first.
  if (component_.destroy != nullptr) {
    enter(component_.destroy);
  }
}

std::vector<Result> Instance::call(std::span<const Request> requests, const CallMode& mode) {
  return call(component_.call, requests, mode);
}

std::vector<Result> Instance::call(
    rd_call_function function, std::span<const Request> requests, const CallMode& mode) {
  return exchange(requests, mode, [&](const rd_call* items, const rd_error* error) {
    return call(function, *items, error);
  });
}

rd_status Instance::call(rd_call_function function, const rd_call& call, const rd_error* error) {
  const rd_call on_device = with_stream(call);
  return enter([&](void* self) { return function(self, &on_device, error); }, Work::calling);
}

void Instance::enter_or_throw(
    Work work, const std::function<rd_status(void*, const rd_error*)>& function) {
  try {
    rd::checked([&](const rd_error* error) {
      return enter([&](void* self) { return function(self, error); }, work);
    });
  } catch (const rd::Error& error) {
    throw_fatal(error.status(), error.what());
  }
}

rd_call Instance::with_stream(rd_call call) const {
  call.stream = ledger_.stream();
  return call;
}

const void* Instance::find_table(const char* id) const {
  return component_.get_table != nullptr ? component_.get_table(self_, id) : nullptr;
}

const void* Instance::require_table(const char* id) const {
  const void* table = find_table(id);
  if (table == nullptr) {
    throw UsageError(
        choice_.plugin->library_where,
        fmt::format("{} lacks the table {}, which its manifest implies", choice_.use(), id));
  }
  return table;
}

void Instance::throw_fatal(rd_status status, const std::string& message) const {
  throw rd::Error(status, explain(status, message));
}

void Instance::throw_if_fatal(std::span<const Result> results) const {
  for (const Result& result : results) {
    if (ends_the_run(result.status)) {
      throw_fatal(result.status, result.message);
    }
  }
}

std::string Instance::explain(rd_status status, const std::string& message) const {
  std::string text = fmt::format("'{}' ({}): {}", name_, choice_.use(), message);
  if (status == RD_OUT_OF_MEMORY) {
    const std::string budget = format_size(ledger_.budget());
    const size_t pictures = ledger_.values().bytes.now();
    const std::string key = "memory." + device_name(choice_.device);
    if (pictures > ledger_.budget() / 10) {
      text += fmt::format(
          "; pictures hold {} of the budget of {}, so lower an eval or generate stage's batch, or "
          "raise {}",
          format_size(pictures),
          budget,
          key);
    } else {
      text += fmt::format(
          "; the budget is {}, so raise {}; `redraft check` shows what each model needs",
          budget,
          key);
    }
  }
  return text;
}

}  // namespace redraft
