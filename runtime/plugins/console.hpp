// What plugins and stages tell the user on stderr, and the user's request to stop.
// All of it is safe on any thread.
#pragma once

#include <string>
#include <string_view>

namespace redraft::console {

void info(std::string_view message);
void warn(std::string_view message);

/// A line that a terminal overwrites with the next. A log gets one every ten seconds.
void progress(std::string_view line);

/// A stranger's text on one line, with nothing in it that steers a terminal.
std::string printable(std::string text);

/// From now on, the first SIGINT or SIGTERM asks to stop, and a second ends the process.
void catch_interrupts();

bool cancelled();

/// Throws RD_CANCELLED once the user has asked to stop.
void throw_if_cancelled();

}  // namespace redraft::console
