// Runs another program to its end.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace redraft {

/// This process's variables, each as "NAME=value".
std::vector<std::string> own_environment();

/// Without the wheel's LibTorch on the path of libraries, which another PyTorch would load.
std::vector<std::string> for_python(std::vector<std::string> environment);

/// As `exec` takes them. They point into `texts`.
std::vector<char*> c_strings(const std::vector<std::string>& texts);

/// Whether it succeeded. With `output`, its stdout goes into that new file. Throws
/// std::system_error when it cannot be started.
bool run_command(
    const std::vector<std::string>& words,
    const std::vector<std::string>& environment,
    const std::filesystem::path& output = {});

}  // namespace redraft
