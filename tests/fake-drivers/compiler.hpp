// Fake runtime compiler: g++ builds a shared library, and the returned code object is the path of that library.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "control.hpp"

struct Program {
    std::filesystem::path directory;
    std::string source, log, code;
    std::vector<std::string> name_expressions;
    std::deque<std::string> lowered_names;

    Program(const char *source_text, int header_count, const char *const *contents, const char *const *paths)
        : source(source_text) {
        std::string directory_template = std::filesystem::temp_directory_path() / "fake-driver-XXXXXX";
        directory = mkdtemp(directory_template.data());
        for (int i = 0; i < header_count; i++) {
            std::filesystem::create_directories((directory / paths[i]).parent_path());
            std::ofstream(directory / paths[i]) << contents[i];
        }
    }

    bool compile(int option_count, const char *const *options, const std::string &architecture) {
        const std::vector<std::string> option_list(options, options + option_count);
        if (std::find(option_list.begin(), option_list.end(), "--gpu-architecture=" + architecture) ==
            option_list.end()) {
            log = "the whole architecture must be given";
            return false;
        }
        // A source that contains the text of the control file `blocked_source` compiles only once that is deleted.
        for (std::string text; std::getline(std::ifstream(get_control_path("blocked_source")), text);) {
            if (source.find(text) == std::string::npos) break;
            usleep(10000);
        }
        for (const std::string &name : name_expressions) {
            // The lowered name is unrelated to the name expression, so a caller that skips GetLoweredName fails.
            lowered_names.push_back("lowered_" + std::to_string(lowered_names.size()));
            source += "\nextern \"C\" size_t " + lowered_names.back() + "(void **arguments, size_t *sizes) {";
            source += " return fake_driver_call_kernel(" + name + ", arguments, sizes); }\n";
        }
        std::ofstream(directory / "main.cpp") << source;
        const std::string quoted_directory = "'" + directory.string() + "'";
        std::string command = "{ g++ -E -include '" FAKE_DRIVER_SOURCES "/kernel.hpp' -I" + quoted_directory;
        for (const std::string &option : option_list) {
            command += option.rfind("--gpu-architecture", 0) == 0 ? "" : " '" + option + "'";
        }
        command += " " + quoted_directory + "/main.cpp -o " + quoted_directory +
                   "/main.ii && sed -Ei 's/extern thread_local (\\w+) (\\w+)\\[\\]/";
        command += "\\1 *\\2 = (\\1 *)fake_driver_thread.dynamic_shared/' " + quoted_directory +
                   "/main.ii && g++ -std=c++17 -O1 -w ";
        command += "-fPIC -shared " + quoted_directory + "/main.ii -o " + quoted_directory + "/code.so; } 2>" +
                   quoted_directory + "/log";
        const bool compiled = std::system(command.c_str()) == 0;
        std::ifstream log_file(directory / "log");
        log.assign(std::istreambuf_iterator<char>(log_file), {});
        code = compiled ? (directory / "code.so").string() : "";
        return compiled;
    }

    const char *get_lowered_name(const char *name) const {
        return lowered_names
            .at(std::find(name_expressions.begin(), name_expressions.end(), name) - name_expressions.begin())
            .c_str();
    }
};

template <class Handle> Program &get_program(Handle handle) { return *reinterpret_cast<Program *>(handle); }

// Defines the hiprtc or NVRTC API. They differ in the prefix `rtc` and in `Code`, their name for the code object.
#define DEFINE_COMPILER(rtc, Code, StringArray, architecture)                                                          \
    rtc##Result rtc##Version(int *major, int *minor) { return *major = 9, *minor = 0, rtc##Result(0); }                \
    rtc##Result rtc##CreateProgram(rtc##Program *program, const char *source_text, const char *, int header_count,     \
                                   StringArray contents, StringArray paths) {                                          \
        return *program = reinterpret_cast<rtc##Program>(new Program(source_text, header_count, contents, paths)),     \
               rtc##Result(0);                                                                                         \
    }                                                                                                                  \
    rtc##Result rtc##DestroyProgram(rtc##Program *program) { return delete &get_program(*program), rtc##Result(0); }   \
    rtc##Result rtc##AddNameExpression(rtc##Program program, const char *name) {                                       \
        return get_program(program).name_expressions.push_back(name), rtc##Result(0);                                  \
    }                                                                                                                  \
    rtc##Result rtc##CompileProgram(rtc##Program program, int option_count, StringArray options) {                     \
        return rtc##Result(get_program(program).compile(option_count, options, architecture) ? 0 : 6);                 \
    }                                                                                                                  \
    rtc##Result rtc##GetLoweredName(rtc##Program program, const char *name, const char **lowered_name) {               \
        return *lowered_name = get_program(program).get_lowered_name(name), rtc##Result(0);                            \
    }                                                                                                                  \
    rtc##Result rtc##GetProgramLogSize(rtc##Program program, size_t *size) {                                           \
        return *size = get_program(program).log.size() + 1, rtc##Result(0);                                            \
    }                                                                                                                  \
    rtc##Result rtc##GetProgramLog(rtc##Program program, char *log) {                                                  \
        return std::strcpy(log, get_program(program).log.c_str()), rtc##Result(0);                                     \
    }                                                                                                                  \
    rtc##Result rtc##Get##Code##Size(rtc##Program program, size_t *size) {                                             \
        return *size = get_program(program).code.size() + 1, rtc##Result(0);                                           \
    }                                                                                                                  \
    rtc##Result rtc##Get##Code(rtc##Program program, char *code) {                                                     \
        return std::strcpy(code, get_program(program).code.c_str()), rtc##Result(0);                                   \
    }
