// What the tests of the prompted components share.
#pragma once

#include "plugins/checks.hpp"
#include "support/property.hpp"

namespace redraft::testing {

inline Value said(const std::string& text) {
  return Record{{"content", List{text}}};
}

inline Result read_replies(Component& component, const List& replies) {
  const auto table = component.instance().table<rd_prompted>(RD_PROMPTED_ID);
  const Record item{{"input", Record{}}, {"replies", replies}};
  return component.instance().call(table.read, requests_for({item})).front();
}

/// That of a request's last message.
inline List content_of(const Value& request) {
  return request["messages"].list().back()["content"].list();
}

inline Value picture(int index) {
  return output_of(Component("puzzles/maze").item(index))["images"].list().at(0);
}

/// Text made of the pieces that the readers look for.
inline std::string tricky_text() {
  const std::vector<std::string> pieces{
      "a",
      " ",
      "\n",
      "=",
      ">",
      "<think>",
      "{",
      "}",
      "\"",
      "'",
      "\\",
      ",",
      "None",
      "红",
      "{\"answer\": false}",
      "</think>"};
  std::string text;
  for (const auto& piece : *rc::gen::scale(
           0.1, rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(pieces)))) {
    text += piece;
  }
  return text;
}

}  // namespace redraft::testing
