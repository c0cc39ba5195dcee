// A test controls the fake drivers through files in the directory that FAKE_DRIVER_CONTROL names.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <string>

inline std::string get_control_path(const std::string &name) {
    const char *directory = std::getenv("FAKE_DRIVER_CONTROL");
    return std::string(directory ? directory : "/nonexistent") + "/" + name;
}

inline bool has_control_file(const std::string &name) { return access(get_control_path(name).c_str(), F_OK) == 0; }
