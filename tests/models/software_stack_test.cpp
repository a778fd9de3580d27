#include "models/software_stack.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <format>

#include "hardware/gpu_file.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"

namespace layersim {
namespace {

TEST_CASE("versions compare as numbers") {
    CHECK(parse_version("2.16") > parse_version("2.9"));
    CHECK(parse_version("2.9.1+cu128") == Version{2, 9});
    CHECK(parse_version("1.3.0rc20") == Version{1, 3});
    for (const char* text : {"", "x", "2.", "2x", "-1.0", "99999999999.0"}) CHECK_FALSE(parse_version(text));

    CHECK(find_software_stack("pytorch@2.10").upcasts_unfused_attention);
    CHECK_FALSE(find_software_stack("pytorch@2.4.1").upcasts_unfused_attention);
    CHECK(find_software_stack("vllm@0.10").has_wide_loads);
    CHECK_THROWS_WITH_AS(find_software_stack("pytorch@latest"), doctest::Contains("'pytorch@latest'"), InputError);
}

TEST_CASE("a stack keeps the requested version, and takes the keys of the last file before it") {
    CHECK(find_software_stack("pytorch@2.6").described_version == "2.6");
    CHECK(find_software_stack("tensorrt-llm@1.2").described_version == "1.2");

    const SoftwareStack& between = find_software_stack("pytorch@1.11");
    CHECK(between.release() == "pytorch@1.11");
    CHECK(between.described_version == "1.9");
    CHECK(between.tf32 == Tf32Default::everything);  // 1.12 turned TF32 off for matmuls.
    CHECK(find_software_stack("pytorch@1.2").described_version == "1.6");
    CHECK(find_software_stack("pytorch@9.0").described_version == find_software_stack("pytorch").version);
}

TEST_CASE("the default PyTorch is the one that the tests install") {
    const std::string version = find_software_stack("pytorch").version;
    CHECK(read_text("tests/requirements-dev.txt", kMiB).contains(std::format("torch=={}.*", version)));
    CHECK(find_software_stack("pytorch-compile").version == version);
}

TEST_CASE("every release has its libraries, and takes the coefficients of a release that has a file") {
    for (const SoftwareStack& stack : load_software_stacks()) {
        CAPTURE(stack.release());
        const auto [cudnn, cublas, nccl, flash_attention] = stack.libraries;
        CHECK(std::min({cudnn, cublas, nccl}) > Version{});
        CHECK(find_software_stack(stack.fitted_release()).described_version == stack.fitted_version);
        CHECK(find_software_stack(stack.fitted_release()).fitted_version == stack.fitted_version);
    }
}

TEST_CASE("a name alone is the newest release that runs on the GPU") {
    const auto get_release = [](std::string_view name, const std::string& gpu) {
        return find_software_stack(name, load_gpu(gpu)).release();
    };
    CHECK(get_release("tensorrt", "h100") == find_software_stack("tensorrt").release());
    CHECK(get_release("tensorrt", "v100") == "tensorrt@10.0");
    CHECK(get_release("tensorrt", "p100") == "tensorrt@8.6");
    CHECK(get_release("tensorrt@11.5", "p100") == "tensorrt@11.5");
    CHECK(check_gpu_support(find_software_stack("tensorrt@11.5"), load_gpu("p100")).error() ==
          "tensorrt@11.5 needs compute capability 7.5, and p100-sxm2 has 6.0");
}

}  // namespace
}  // namespace layersim
