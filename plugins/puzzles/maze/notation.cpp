#include "maze/notation.hpp"

#include <algorithm>
#include <redraft/cxx/text.hpp>

#include "shared/tiling.hpp"

namespace puzzles {
namespace {

// In the order of Move.
constexpr std::array<std::string_view, 4> move_names{"up", "down", "left", "right"};
constexpr std::string_view move_initials = "udlr";
constexpr std::string_view move_letters = "UDLR";

constexpr int wall_on_right = 1;
constexpr int wall_below = 2;

/// The bytes of the separator that `text` starts with, or 0.
size_t separator_size(std::string_view text) {
  constexpr std::string_view punctuation = " \t\r\n,;.->/|()[]\"'`";
  constexpr std::string_view arrow = "→";
  if (text.starts_with(arrow)) {
    return arrow.size();
  }
  return punctuation.find(text.front()) != std::string_view::npos ? 1 : 0;
}

std::optional<Links> parse_layout(const std::vector<std::string>& rows) {
  const int size = static_cast<int>(rows.size());
  Links passages(size);
  for (const Cell cell : cells_of(size)) {
    const std::string& row = rows[cell.row];
    if (row.size() != rows.size() || row[cell.column] < '0' || row[cell.column] > '3') {
      return std::nullopt;
    }
    const int walls = row[cell.column] - '0';
    if ((walls & wall_on_right) == 0 && cell.column + 1 < size) {
      passages.join(cell, Move::right);
    }
    if ((walls & wall_below) == 0 && cell.row + 1 < size) {
      passages.join(cell, Move::down);
    }
  }
  return passages;
}

}  // namespace

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  words.reserve(text.size() / 2 + 1);
  bool in_word = false;
  while (!text.empty()) {
    const size_t separator = separator_size(text);
    if (separator == 0) {
      if (!in_word) {
        words.emplace_back();
      }
      words.back() += rd::lower_letter(text.front());
    }
    in_word = separator == 0;
    text.remove_prefix(in_word ? 1 : separator);
  }
  return words;
}

std::string cell_name(Cell cell) {
  return place_name(cell.column, cell.row);
}

std::optional<Cell> parse_cell(std::string_view word) {
  if (word.size() != 2) {
    return std::nullopt;
  }
  const Cell cell{word[0] - 'a', word[1] - '1'};
  return cell.is_within(max_size) ? std::optional(cell) : std::nullopt;
}

char move_letter(Move move) {
  return move_letters[static_cast<size_t>(move)];
}

std::vector<Move> parse_moves(std::string_view word) {
  if (const auto* name = std::ranges::find(move_names, word); name != move_names.end()) {
    return {all_moves[name - move_names.begin()]};
  }
  std::vector<Move> moves;
  for (const char letter : word) {
    const size_t index = move_initials.find(letter);
    if (index == std::string_view::npos) {
      return {};
    }
    moves.push_back(all_moves[index]);
  }
  return moves;
}

std::string layout_text(const Links& passages) {
  std::string text;
  for (const Cell cell : cells_of(passages.size())) {
    if (cell.column == 0 && cell.row > 0) {
      text += '/';
    }
    const int right = passages.joins(cell, Move::right) ? 0 : wall_on_right;
    const int below = passages.joins(cell, Move::down) ? 0 : wall_below;
    text += static_cast<char>('0' + right + below);
  }
  return text;
}

std::string maze_text(const Maze& maze) {
  return layout_text(maze.passages) + ' ' + cell_name(maze.start) + ' ' + cell_name(maze.goal);
}

Maze parse_maze(std::string_view text) {
  std::vector<std::string> words = split_words(text);
  const int size = static_cast<int>(words.size()) - 2;
  if (size >= min_size && size <= max_size) {
    const std::optional<Cell> start = parse_cell(words[size]);
    const std::optional<Cell> goal = parse_cell(words[size + 1]);
    words.resize(size);
    const std::optional<Links> passages = parse_layout(words);
    if (passages && start && goal && start->is_within(size) && goal->is_within(size)) {
      return {*passages, *start, *goal};
    }
  }
  throw rd::bad_port(
      "maze",
      "'maze' is not a maze such as \"21/23 a1 a2\"; bind it to that field of puzzles/maze");
}

}  // namespace puzzles
