#include <doctest/doctest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <vector>

#include "sim/support/embedded.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/json.hpp"
#include "sim/support/names.hpp"
#include "sim/support/parallel.hpp"

namespace layersim {
namespace {

namespace fs = std::filesystem;

TEST_CASE("a write that runs out of space leaves the old file whole and nothing beside it") {
    const fs::path directory = fs::temp_directory_path() / std::format("layersim-files-{}", getpid());
    fs::create_directory(directory);
    const std::string path = directory / "kept.txt";
    write_atomically(path, "\xEF\xBB\xBFold");

    rlimit original{};
    getrlimit(RLIMIT_FSIZE, &original);
    const rlimit tight{.rlim_cur = 100, .rlim_max = original.rlim_max};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &tight);
    CHECK_THROWS_AS(write_atomically(path, std::string(1000, 'x')), InputError);
    setrlimit(RLIMIT_FSIZE, &original);

    CHECK(read_text(path, kKiB) == "old");
    CHECK(std::distance(fs::directory_iterator(directory), {}) == 1);
    CHECK_THROWS_WITH_AS(read_text(path, 2), doctest::Contains("larger than the limit"), InputError);
    CHECK_THROWS_WITH_AS(read_text(directory, kKiB), doctest::Contains("directory"), InputError);
    fs::remove_all(directory);
}

TEST_CASE("the nearest name is a completion, or else the fewest edits away") {
    const std::vector<std::string_view> names{"a10", "a100-40gb-sxm", "resnet50"};
    CHECK(find_nearest_name("a100-40", names) == "a100-40gb-sxm");
    CHECK(find_nearest_name("a100-sxm", names) == "a100-40gb-sxm");
    CHECK(find_nearest_name("renset50", names) == "resnet50");
    CHECK(find_nearest_name("padding", std::vector<std::string_view>{"pad", "pad_end"}) == "pad");
    CHECK(find_name("A100_40GB_SXM", names) == 1);
}

TEST_CASE("a dissimilar name is not suggested") {
    const std::vector<std::string_view> names{"a10", "a40", "b200", "h100", "k80", "l4", "m40", "p4", "t4", "v100"};
    CHECK(!format_unknown_name("GPU", "gb10", names).contains("did you mean"));
    CHECK(format_unknown_name("GPU", "v010", names).ends_with("did you mean 'v100'?"));
    CHECK(format_unknown_name("GPU", "h1000", names).ends_with("did you mean 'h100'?"));
}

TEST_CASE("an excerpt keeps other scripts, and is printable UTF-8") {
    CHECK(make_excerpt("卷积 свёртка") == "卷积 свёртка");
    CHECK(make_excerpt("a\x1b[2J\xff\n") == "a [2J ");
    const std::string prefix(kMaxExcerptLength - 1, 'x');
    CHECK(make_excerpt(prefix + "卷积") == prefix + "...");
}

TEST_CASE("JSON may hold the Infinity and NaN that Python writes") {
    simdjson::dom::parser parser;
    const auto object = parse_json_object(
        parser, R"({"text": "a \"NaN\" Infinity\\", "high": Infinity, "low": -Infinity, "none": NaN})");
    CHECK(std::string_view(object["text"]) == R"(a "NaN" Infinity\)");
    CHECK(double(object["high"]) > 1e308);
    CHECK(double(object["low"]) < -1e308);
    CHECK(object["none"].is_null());
}

TEST_CASE("a whole number is formatted without an exponent") {
    CHECK(format_text("{} {{{}}} {:g} {}", 1e5, "x", -2e6, 0.5) == "100000 {x} -2000000 0.5");
    CHECK(format_text("{1} {0} {1:.1e}", 7, 3e9) == "3000000000 7 3.0e+09");
    CHECK(format_text("{:>{}} {} {}", "a", 3, 1e5, 1e30) == "  a 100000 1e+30");
}

TEST_CASE("embedded files are found by prefix") {
    const auto files = list_embedded_files("hardware/gpus/t4.");
    REQUIRE(files.size() == 1);
    CHECK(files.front().get_stem() == "t4");
    CHECK(files.front().text == read_text("hardware/gpus/t4.toml", kMiB));
    CHECK(list_embedded_files("hardware/none/").empty());
}

TEST_CASE("parallel_for visits each index once, and reports the first failure") {
    std::vector<int> visits(1000);
    parallel_for(visits.size(), [&](std::size_t i, std::size_t) { ++visits[i]; }, 3);
    CHECK(visits == std::vector<int>(1000, 1));
    const auto fail_from_ten = [](std::size_t i, std::size_t) {
        if (i >= 10) throw InputError("{}", i);
    };
    CHECK_THROWS_WITH(parallel_for(100, fail_from_ten, 3), "10");
}

}  // namespace
}  // namespace layersim
