first_party_plugin(puzzles
  SOURCES generate.cpp maze.cpp notation.cpp paint.cpp picture.cpp plugin.cpp verify.cpp
  LIBRARIES fmt::fmt)
