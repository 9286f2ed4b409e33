#include "conformance/suite.hpp"

#include <fmt/format.h>

#include "base/writing.hpp"
#include "conformance/checks.hpp"
#include "conformance/inputs.hpp"
#include "host/isolation/proxy.hpp"

namespace redraft::conformance {

namespace {

namespace fs = std::filesystem;

/// The choice of a component that has no example, when it can be made without harm.
Choice with_defaults(const Catalog& catalog, const Manifest& plugin, const std::string& use) {
  const Choice found = catalog.find(use, {});
  for (const Option& option : found.component->options) {
    const bool given =
        found.rubric != nullptr && found.rubric->defaults.find(option.name) != nullptr;
    if (option.required && !given) {
      skip(fmt::format("it needs the option '{}'; give one in examples.toml", option.name));
    }
  }
  Choice choice =
      choose(catalog, use, {"options", {(plugin.folder / "plugin.toml").string(), 1, 1}});
  for (const Option& option : choice.component->options) {
    const Value& value = choice.options[option.name];
    if (option.type == "path_or_id" && !value.is_null() && !fs::exists(value.text())) {
      skip(fmt::format("it would download {}; an example allows that", value.text()));
    }
  }
  return choice;
}

/// What the faults of child processes since `before` mean for the rule no-crash.
Outcome faults_since(child::Faults before) {
  const child::Faults now = child::faults_so_far();
  if (now.deaths > before.deaths) {
    return Outcome::fail;
  }
  return now.exceptions > before.exceptions ? Outcome::warn : Outcome::pass;
}

/// The checks on one component, in an order in which none spoils a later one.
class Session {
 public:
  Session(const CheckRunner& runner, const Settings& settings, fs::path scratch)
      : runner_(runner), settings_(settings), scratch_(std::move(scratch)) {}

  void run(const Catalog& catalog, const Manifest& plugin, const std::string& use) {
    if (!runner_.check("create", [&] { prepare(catalog, plugin, use); }) ||
        !runner_.check("unknown-table", [&] { check_unknown_tables(subject()); }) ||
        !runner_.check("tables", [&] { check_tables(subject()); })) {
      return;
    }
    if (component().remote) {
      run_examples();  // Every other call would be paid for too.
      return;
    }
    if (!runner_.check("calls", [&] { try_samples(); })) {
      return;
    }
    for (const char* watched :
         {"struct-size", "emit-once", "read-only", "status", "message", "values", "outputs"}) {
      runner_.note({watched});
    }
    run_examples();
    vary_inputs();
    const bool takes_many = on_trials("large-batch", nullptr, check_large_batch, budget());
    const bool repeats = vary_batches();
    if (!choice_.plugin->planner.empty() && component().uses_device) {
      runner_.check("planner", [&] { check_planner(subject()); });
    }
    parks_ = try_parking(repeats);
    look_for_leaks();
    if (component().trainable) {
      try_training();
    }
    on_trials("cancel", takes_many ? nullptr : "it needs a large batch", check_cancel, budget());
  }

 private:
  const ComponentSpec& component() const { return *choice_.component; }

  /// For one step of a check that adapts to the component's speed.
  Seconds budget() const { return settings_.limit / 40; }

  /// One instance lives at a time, as a model may fill the memory.
  Subject& subject(const Choice& choice) {
    if (!subject_ || subject_->instance().choice().options != choice.options) {
      subject_.emplace(choice);
    }
    return *subject_;
  }

  Subject& subject() { return subject(choice_); }

  void prepare(const Catalog& catalog, const Manifest& plugin, const std::string& use) {
    if (catalog.component(use, {}).remote && !settings_.call_remote) {
      skip("it calls a service; --remote runs its examples");
    }
    examples_ = read_examples(catalog, plugin);
    std::erase_if(examples_, [&](const Example& example) { return example.use != use; });
    choice_ = examples_.empty() ? with_defaults(catalog, plugin, use) : examples_.front().choice;
    subject();
  }

  Sample synthetic_sample(InputKind kind, const std::string& adjective) const {
    const Record base = examples_.empty() ? Record() : examples_.front().request.input;
    const uint64_t seed = UINT64_MAX - static_cast<uint64_t>(kind);
    return {{synthetic_input(choice_, kind, base), "the " + adjective + " input", seed}};
  }

  /// A child process's crash is reported as a bad input, so this checks the count of crashes too.
  std::vector<Trial> run_trials(const std::vector<Sample>& samples) {
    const child::Faults at_first = child::faults_so_far();
    std::vector<Trial> trials = subject().run_trials(samples);
    if (faults_since(at_first) == Outcome::pass) {
      return trials;
    }
    for (const Sample& sample : samples) {
      const child::Faults before = child::faults_so_far();
      std::string detail = "on " + sample.request.id;
      for (const Trial& trial : subject().run_trials({sample})) {
        for (const Result& result : trial.results) {
          detail += result.ok() ? "" : ": " + result.message;
        }
      }
      if (const Outcome outcome = faults_since(before); outcome != Outcome::pass) {
        runner_.note({"no-crash", outcome, detail});
      }
    }
    return trials;
  }

  void try_samples() {
    constexpr size_t most_examples = 4;
    for (const Example& example : examples_) {
      const bool fits = example.choice.options == choice_.options;
      if (fits && !ends_the_run(example.expected.status) && samples_.size() < most_examples) {
        samples_.push_back({example.request, example.replies});
      }
    }
    samples_.push_back(synthetic_sample(InputKind::plain, "first made-up"));
    samples_.push_back(synthetic_sample(InputKind::other, "second made-up"));
    trials_ = run_trials(samples_);
    std::erase_if(trials_, [](const Trial& trial) { return trial.requests.empty(); });
    std::ranges::for_each(trials_, expect_nothing_fatal);
    const std::vector<Result>& results = trials_.front().results;
    if (std::ranges::none_of(results, &Result::ok)) {
      fail("every item failed; the first said: " + results.front().message);
    }
  }

  void run_examples() {
    if (examples_.empty()) {
      runner_.note({"examples", Outcome::skip, "examples.toml has none for it"});
    }
    for (const Example& example : examples_) {
      runner_.check("examples", [&] {
        try {
          check_example(subject(example.choice), example);
        } catch (const Verdict& verdict) {
          throw Verdict(verdict.outcome, example.name + ": " + verdict.what(), verdict.rule);
        }
      });
    }
  }

  /// Runs `check(subject, trial, arguments...)` on each trial, unless there is an `obstacle`.
  template <class Check, class... Arguments>
  bool on_trials(const char* rule, const char* obstacle, Check check, Arguments... arguments) {
    return runner_.check(rule, [&] {
      if (obstacle != nullptr) {
        skip(obstacle);
      }
      for (const Trial& trial : trials_) {
        check(subject(), trial, arguments...);
      }
    });
  }

  /// What stands in the way of the rules on C structs and the C heap.
  const char* elsewhere() const {
    const bool in_process = choice_.plugin->python.empty() && !choice_.isolated;
    return in_process ? nullptr : "it runs in a process of its own";
  }

  void vary_inputs() {
    runner_.check("odd-inputs", [&] {
      const std::vector odd{
          synthetic_sample(InputKind::empty, "empty"),
          synthetic_sample(InputKind::unusual, "unusual")};
      std::ranges::for_each(run_trials(odd), expect_nothing_fatal);
    });
    on_trials("empty-batch", nullptr, [](Subject& subject, const Trial& trial) {
      subject.call(trial.function, {});
    });
  }

  /// Returns whether results repeat.
  bool vary_batches() {
    const bool repeats = on_trials("repeatable", nullptr, check_repeatable);
    const char* unsteady = repeats ? nullptr : "its results do not repeat";
    if (component().role != "advantage") {  // Which may standardise over its whole batch.
      on_trials("any-batch", unsteady, check_any_batch);
      on_trials("groups", unsteady, check_groups);
    }
    const char* obstacle = repeats ? elsewhere() : unsteady;
    on_trials("text-size", obstacle, check_quirks, HostQuirks{.unterminated_text = true});
    if (on_trials("host-structs", obstacle, check_quirks, HostQuirks{.larger_structs = true})) {
      subject_.reset();
      runner_.check("host-structs", [&] { check_setup_sizes(choice_); });
    }
    return repeats;
  }

  fs::path parking_folder() const { return scratch_ / "parked"; }

  /// Returns whether it can be parked without harm.
  bool try_parking(bool repeats) {
    if (!subject().instance().has_table(RD_MEMORY_ID)) {
      return false;
    }
    const char* obstacle = repeats ? nullptr : "its results do not repeat";
    if (!on_trials("parking", obstacle, check_parking, parking_folder()) ||
        !runner_.check(
            "parking-frees", [&] { check_parking_frees(subject(), parking_folder()); })) {
      subject_.reset();
      return false;
    }
    return true;
  }

  void try_training() {
    const fs::path saved = scratch_ / "saved";
    const Trial& trial = trials_.front();
    if (runner_.check("policy", [&] { check_policy(subject(), trial, saved); }) && parks_) {
      runner_.check(
          "parking", [&] { check_parked_training(subject(), trial, saved, parking_folder()); });
    }
    subject_.reset();
  }

  /// Compares the counts before and after a second instance. What the first has kept in static
  /// variables is no leak.
  void look_for_leaks() {
    on_trials("heap", elsewhere(), check_heap, budget());
    int64_t references = 0;
    const bool lived = runner_.check("allocations", [&] {
      subject_.reset();
      const int64_t references_before = reference_count();
      const size_t bytes_before = host_ledger().total().now();
      subject().run_trials(samples_);
      subject_.reset();
      if (parks_) {  // A run may end with it parked.
        park(subject(), parking_folder());
        subject_.reset();
      }
      references = reference_count() - references_before;
      if (const size_t bytes = host_ledger().total().now(); bytes > bytes_before) {
        fail(fmt::format("{} bytes are still held after `destroy`", bytes - bytes_before));
      }
    });
    if (references != 0) {
      const char* how = references > 0 ? "retained and never released" : "released too often";
      runner_.note({"references", Outcome::fail, fmt::format("an input image was {}", how)});
    } else if (lived) {
      runner_.note({"references"});
    }
  }

  const CheckRunner& runner_;
  const Settings& settings_;
  fs::path scratch_;
  std::vector<Example> examples_;
  Choice choice_;  ///< The first example's.
  std::optional<Subject> subject_;
  std::vector<Sample> samples_;
  std::vector<Trial> trials_;
  bool parks_ = false;
};

void check_whole(const CheckRunner& runner, const fs::path& folder) {
  std::optional<Catalog> catalog;
  Manifest plugin;
  const bool readable = runner.check("manifest", [&] {
    plugin = read_manifest(folder / "plugin.toml");
    check_loadable(plugin);
    catalog.emplace(std::vector{folder});
    for (const std::string& use : plugin.uses()) {
      catalog->find(use, {});  // A rubric must name a component that exists.
    }
  });
  if (readable && fs::exists(folder / "examples.toml")) {
    runner.check("examples-file", [&] { read_examples(*catalog, plugin); });
  }
  if (readable && !plugin.library.empty()) {
    check_library(runner, plugin);
  }
}

}  // namespace

void test_plugin(const fs::path& folder, const Settings& settings, const Report& report) {
  const std::vector<Finding> whole =
      run_in_child([&](const CheckRunner& runner) { check_whole(runner, folder); }, settings.limit);
  report(folder.string(), whole);
  if (std::ranges::count(whole, Outcome::fail, &Finding::outcome) > 0) {
    return;
  }
  const Catalog catalog({folder});
  const Manifest plugin = read_manifest(folder / "plugin.toml");
  const TemporaryFolder scratch(fs::temp_directory_path());
  for (const std::string& use : plugin.uses()) {
    const auto checks = [&](const CheckRunner& runner) {
      Session(runner, settings, scratch / use).run(catalog, plugin, use);
    };
    report(use, run_in_child(checks, settings.limit));
  }
}

}  // namespace redraft::conformance
