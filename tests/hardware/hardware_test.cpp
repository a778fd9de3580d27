#include <doctest/doctest.h>

#include <set>
#include <string>
#include <utility>

#include "hardware/driver_name.hpp"
#include "hardware/gpu_file.hpp"
#include "hardware/occupancy.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"

namespace layersim {
namespace {

using doctest::Contains;

/// The T4's file with one substring replaced.
Gpu parse_edited_t4(const std::string& from, const std::string& to) {
    std::string text = read_text("hardware/gpus/t4.toml", kMiB);
    return parse_gpu(text.replace(text.find(from), from.size(), to), "mine.toml");
}

TEST_CASE("every built-in GPU loads by its id and its aliases, and no name is used twice") {
    std::set<std::string> names;
    for (const Gpu& gpu : load_built_in_gpus()) {
        CHECK(names.insert(gpu.id).second);
        CHECK(load_gpu(gpu.id) == gpu);
        for (const std::string& alias : gpu.aliases) {
            CHECK(names.insert(alias).second);
            CHECK(load_gpu(alias).id == gpu.id);
        }
    }
    CHECK(names.size() > 38);
    CHECK(load_gpu("RTX_3090").id == "rtx-3090");
    CHECK_THROWS_WITH_AS(load_gpu("v10"), Contains("did you mean 'v100'"), InputError);
}

TEST_CASE("a faulty GPU file names the line and the remedy") {
    CHECK_THROWS_WITH_AS(parse_edited_t4("sm_count = 40", "sm_count 40"), Contains("mine.toml:8:"), InputError);
    CHECK_THROWS_WITH_AS(parse_edited_t4("sm_count", "sm_cuont"), Contains("did you mean 'sm_count'"), InputError);
    CHECK_THROWS_WITH_AS(parse_edited_t4("= 320", "= \"320 GB/s\""), Contains("must be a number"), InputError);
    CHECK_THROWS_WITH_AS(parse_edited_t4("= 1590", "= 1.59"), Contains("check its unit"), InputError);
    CHECK_THROWS_WITH_AS(parse_edited_t4("= 8.1", "= 81"), Contains("gives 8.14"), InputError);
    CHECK_THROWS_WITH_AS(parse_edited_t4("l2_mib = 4", ""), Contains("missing l2_mib"), InputError);
    CHECK_THROWS_WITH_AS(parse_edited_t4("format_version = 1", "format_version = 2"), Contains("upgrade"), InputError);
}

TEST_CASE("peak rates follow the clock, and nothing else does") {
    Gpu gpu = load_gpu("v100");
    override_gpu_key(gpu, "boost_mhz", 2, true);
    CHECK(gpu.fp32_tflops == doctest::Approx(31.4));
    CHECK(gpu.fp16_fp32acc_tflops == doctest::Approx(250));
    CHECK(gpu.dram_gb_per_s == 900);
    CHECK(compute_ridge_flops_per_byte(load_gpu("v100"), DataType::fp32) == doctest::Approx(15700.0 / 900));
    CHECK_THROWS_WITH_AS(require_type(gpu, DataType::bf16), "v100-sxm2 has no bf16; it has fp32, fp16, int8",
                         InputError);
}

TEST_CASE("drivers' names find their GPUs") {
    const auto find_id = [](std::string_view name) { return find_gpu_by_driver_name(name).value_or(Gpu{}).id; };
    CHECK(find_id("Tesla V100-SXM2-16GB") == "v100-sxm2");
    CHECK(find_id("Tesla V100-PCIE-32GB") == "v100-pcie-32gb");
    CHECK(find_id("NVIDIA A100-SXM4-40GB") == "a100-40gb-sxm");
    CHECK(find_id("NVIDIA A100 80GB PCIe") == "a100-80gb-pcie");
    CHECK(find_id("NVIDIA H100 80GB HBM3") == "h100-sxm");
    CHECK(find_id("NVIDIA GeForce GTX 1080 Ti") == "gtx-1080-ti");
    CHECK(find_id("AMD Instinct MI300X") == "mi300x");
    CHECK(find_id("NVIDIA GeForce RTX 3090 Ti").empty());
    CHECK(find_id("NVIDIA L20").empty());
    CHECK(find_id("NVIDIA A100-PG509-200") == "a100-40gb-sxm");
    CHECK(find_id("Tesla V100-DGXS-32GB") == "v100-sxm2-32gb");
    CHECK(find_id("Tesla T4 (0)") == "t4");
    CHECK(find_id("GeForce GTX TITAN X") == "titan-x-maxwell");
    for (const char* other :
         {"NVIDIA GeForce RTX 4090 D", "RTX4090D", "NVIDIA GeForce RTX 4090 Laptop GPU", "NVIDIA H100 NVL",
          "NVIDIA H200 PCIe", "TITAN X (Pascal)", "Tesla P100-PCIE-12GB", "Tesla M40 24GB", "NVIDIA A10G",
          "NVIDIA RTX 6000 Ada Generation", "NVIDIA A100-SXM4-40GB MIG 1g.5gb", "NVIDIA", ""}) {
        CHECK_MESSAGE(find_id(other).empty(), std::string(other));
    }
    for (const Gpu& gpu : load_built_in_gpus()) {
        if (gpu.vendor != Vendor::cpu) CHECK(find_id(gpu.name) == gpu.id);
    }
}

TEST_CASE("a GPU is found by the spellings of nvidia-smi and PyTorch") {
    CHECK(load_gpu("RTX4090").id == "rtx-4090");
    CHECK(load_gpu("GTX1080Ti").id == "gtx-1080-ti");
    CHECK(load_gpu("NVIDIA H100 80GB HBM3").id == "h100-sxm");
    CHECK(load_gpu("NVIDIA A100") == load_gpu("a100"));
    CHECK(load_gpu("AMD Instinct MI250X/MI250").id == "mi250");
}

TEST_CASE("a typo gets a suggestion, and the name of another GPU does not") {
    CHECK(suggest_gpu_name("v010") == "v100");
    CHECK(suggest_gpu_name("h1000") == "h100");
    CHECK(suggest_gpu_name("mi300") == "mi300x");
    for (const char* other : {"gb10", "gb200", "gh200", "b300", "h20", "h800", "a30", "a10g", "l20", "l40", "p40",
                              "v100s", "RTX 4090 D", "rtx-4080", "rtx-3090-ti", "mi325x", ""}) {
        CHECK_MESSAGE(!suggest_gpu_name(other), std::string(other));
    }
}

TEST_CASE("usable memory is what CUDA reports") {
    CHECK(load_gpu("t4").usable_dram_gib == doctest::Approx(14.6).epsilon(0.005));
    CHECK(load_gpu("l40s").usable_dram_gib == doctest::Approx(44.4).epsilon(0.005));

    // The estimate for a file without the key is never more than 2.5% from a reported figure.
    for (Gpu gpu : load_built_in_gpus()) {
        CAPTURE(gpu.id);
        const double expected_gib = std::exchange(gpu.usable_dram_gib, 0);
        CHECK(parse_gpu(format_gpu_file(gpu), "mine.toml").usable_dram_gib ==
              doctest::Approx(expected_gib).epsilon(0.025));
    }
    // The collector of 0.1.0 wrote the driver's figure as dram_gb.
    CHECK(parse_edited_t4("dram_gb = 16\nusable_dram_gib = 14.56", "dram_gb = 14.74").usable_dram_gib == 14.74);
    CHECK_THROWS_WITH_AS(parse_edited_t4("= 14.56", "= 17"), Contains("must not exceed dram_gb"), InputError);

    Gpu doubled = load_gpu("t4");
    override_gpu_key(doubled, "dram_gb", 2, true);
    CHECK(doubled.usable_dram_gib == doctest::Approx(29.12));
}

TEST_CASE("an unknown or contradictory architecture is an error") {
    CHECK(parse_edited_t4("Turing", "turing").architecture == "Turing");
    CHECK_THROWS_WITH_AS(parse_edited_t4("Turing", "Tuning"), Contains("that of compute_capability 7.5 is 'Turing'"),
                         InputError);
    CHECK_THROWS_WITH_AS(parse_edited_t4("Turing", "Hopper"), Contains("architecture is 'Hopper'"), InputError);
    CHECK_THROWS_WITH_AS(parse_edited_t4("nvidia", "amd"), Contains("are CDNA, CDNA2, CDNA3"), InputError);
    Gpu amd = load_gpu("mi210");
    CHECK_THROWS_WITH_AS(override_gpu_key(amd, "compute_capability", 9, false), Contains("mi210"), InputError);
}

TEST_CASE("occupancy names the resource that runs out") {
    const Gpu v100 = load_gpu("v100");
    const auto check_occupancy = [](const Occupancy& actual, int blocks, OccupancyLimit limit) {
        CHECK(actual.resident_blocks == blocks);
        CHECK(actual.limit == limit);
    };
    check_occupancy(compute_occupancy(v100, {256, 32, 0}), 8, OccupancyLimit::warps);
    check_occupancy(compute_occupancy(v100, {32, 16, 0}), 32, OccupancyLimit::blocks);
    // 37 registers round to 1,280 a warp: 12 warps in each of four files, as in NVIDIA's best-practices guide.
    check_occupancy(compute_occupancy(v100, {128, 37, 0}), 12, OccupancyLimit::registers);
    check_occupancy(compute_occupancy(v100, {320, 37, 0}), 4, OccupancyLimit::registers);
    check_occupancy(compute_occupancy(v100, {128, 32, 40 * 1024}), 2, OccupancyLimit::shared_memory);
    // Ampere reserves 1 KiB a block, so four blocks of 41 KiB do not fit in 164 KiB.
    check_occupancy(compute_occupancy(load_gpu("a100"), {128, 32, 41 * 1024}), 3, OccupancyLimit::shared_memory);
    check_occupancy(compute_occupancy(v100, {1024, 128, 0}), 0, OccupancyLimit::registers);
}

}  // namespace
}  // namespace layersim
