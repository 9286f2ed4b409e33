#include <fmt/format.h>

#include <redraft/cxx/random.hpp>
#include <redraft/sdk/plugin.hpp>
#include <redraft/sdk/source.hpp>

#include "generate.hpp"
#include "notation.hpp"
#include "paint.hpp"
#include "verify.hpp"

namespace puzzles {
namespace {

class MazeSource : public rd::Source {
 public:
  explicit MazeSource(const rd::Setup& setup)
      : options_(setup.options),
        kind_{
            .size = static_cast<int>(options_["size"].integer()),
            .held_out = options_["split"].text() == "test",
            .openings = options_["openings"].integer(),
            .min_moves = options_["min_moves"].integer(),
            .max_moves = options_["max_moves"].integer()} {
    if (kind_.min_moves > kind_.max_moves) {
      throw rd::bad_option(
          "min_moves",
          fmt::format("min_moves ({}) is above max_moves ({})", kind_.min_moves, kind_.max_moves));
    }
    maze(0);  // Refuses a kind that has no mazes before any work starts.
  }

  int64_t count() const override { return options_["count"].integer(); }

  void item(int64_t index, rd::Record& fields) override {
    const Maze puzzle = maze(index);
    const std::vector<Move> path = shortest_path(puzzle);
    Cell cell = puzzle.start;
    std::string trace = cell_name(cell);
    std::string instruction;
    for (const Move move : path) {
      cell = cell.after(move);
      trace += ' ' + cell_name(cell);
      instruction += instruction.empty() ? "" : " ";
      instruction += move_letter(move);
    }
    fields = {
        {"id", fmt::format("{0}x{0}-{1}-{2}", kind_.size, options_["split"].text(), index)},
        {"prompt", options_["prompt"]},
        {"images", rd::List{draw_maze(puzzle, static_cast<int>(options_["cell"].integer()))}},
        {"size", kind_.size},
        {"layout", layout_text(puzzle.passages)},
        {"maze", maze_text(puzzle)},
        {"start", cell_name(puzzle.start)},
        {"goal", cell_name(puzzle.goal)},
        {"moves", path.size()},
        {"trace", trace},
        {"instruction", instruction}};
  }

 private:
  Maze maze(int64_t index) const {
    const auto seed = static_cast<uint64_t>(options_["seed"].integer());
    if (const std::optional<Maze> found = generate_maze(kind_, rd::derive(seed, index))) {
      return *found;
    }
    throw rd::bad_option(
        "size",
        fmt::format(
            "found no {0}x{0} maze in the {1} split with {2} openings and a path of {3} to {4} "
            "moves; raise size, or lower openings or min_moves",
            kind_.size,
            options_["split"].text(),
            kind_.openings,
            kind_.min_moves,
            kind_.max_moves));
  }

  rd::Record options_;
  MazeKind kind_;
};

const rd::Image& puzzle_picture(const rd::Record& input) {
  const rd::Value& images = input["images"];
  if (images.is_null() || images.list().empty()) {
    throw rd::bad_input("'images' is empty; bind it to the picture of a maze");
  }
  return images.list().front().image();
}

class Painter : public rd::ItemComponent {
 public:
  rd::Record process(const rd::Item& item) override {
    return {{"image", paint_moves(puzzle_picture(item.input), item.input["instruction"].text())}};
  }
};

class Verifier : public rd::ItemComponent {
 public:
  rd::Record process(const rd::Item& item) override {
    const std::optional<Fault> fault =
        find_fault(puzzle_picture(item.input), item.input["output"].image());
    return {
        {"verdict", !fault},
        {"confidence", fault ? 0.0 : 1.0},
        {"explanation", fault ? fault->explanation : "The line leads from the start to the goal."},
        {"edit", fault ? fault->edit : ""}};
  }
};

class TraceReward : public rd::ItemComponent {
 public:
  rd::Record process(const rd::Item& item) override {
    const Maze maze = parse_maze(item.input["maze"].text());
    const std::vector<std::string> cells = split_words(item.input["trace"].text());
    const size_t legal = legal_steps(maze, cells);
    if (legal == 0) {
      return {{"score", 0.0}};
    }
    const size_t steps = std::max(cells.size() - 1, shortest_path(maze).size());
    return {{"score", static_cast<double>(legal) / static_cast<double>(steps)}};
  }

 private:
  static size_t legal_steps(const Maze& maze, const std::vector<std::string>& cells) {
    if (cells.empty() || parse_cell(cells.front()) != maze.start) {
      return 0;
    }
    Cell cell = maze.start;
    for (size_t step = 1; step < cells.size(); ++step) {
      const std::optional<Cell> next = parse_cell(cells[step]);
      if (!next || !maze.passages.move_between(cell, *next)) {
        return step - 1;
      }
      cell = *next;
    }
    return cells.size() - 1;
  }
};

}  // namespace
}  // namespace puzzles

RD_PLUGIN(
    rd::component<puzzles::MazeSource>("maze"),
    rd::component<puzzles::Painter>("painter"),
    rd::component<puzzles::Verifier>("verifier"),
    rd::component<puzzles::TraceReward>("trace_reward"))
