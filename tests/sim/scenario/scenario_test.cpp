#include <doctest/doctest.h>

#include "sim/scenario/quantity.hpp"
#include "sim/scenario/settings.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

Scenario apply_change(std::string_view text, const Scenario& base = {}) {
    return apply_settings(base, parse_settings(text));
}

TEST_CASE("every key sets its field, and round-trips through text") {
    const Scenario scenario = apply_change(
        "net=a b.onnx,gpu=t4,batch=32,input=3x8x9,seq_len=7,dim=h=5,generate=2,mode=Training,optimizer=adam,"
        "dtype=AMP-BF16,weight-dtype=int4,cache-dtype=fp8,framework=mxnet@1,"
        "compile,activation-checkpointing=full,gpu-memory-utilization=0.85,layout=nhwc,conv-algo=fft,stem*:gemm,"
        "workspace-limit=1.5KiB,attention=eager,fuse,cuda-graphs=off,pad-channels=8,streams=3,data-parallel=4,"
        "host=2x,gpus-per-node=4,network-gbit-per-s=12.5,"
        "tensor-parallel=2,calibration=it's.toml,gpu.l2_mib=2x,gpu.sm_count=40");
    const Scenario expected{.net = "a b.onnx",
                            .batch = 32,
                            .input = {3, 8, 9},
                            .seq_len = 7,
                            .dims = {{"h", 5}},
                            .generate = 2,
                            .mode = Mode::training,
                            .optimizer = Optimizer::adam,
                            .dtype = Precision{DataType::bf16, true},
                            .weight_dtype = DataType::int4,
                            .cache_dtype = DataType::fp8,
                            .framework = "mxnet@1",
                            .compile = true,
                            .activation_checkpointing = "full",
                            .gpu_memory_utilization = 0.85,
                            .layout = Layout::nhwc,
                            .conv_algo = {{"", ConvAlgorithm::fft}, {"stem*", ConvAlgorithm::gemm}},
                            .workspace_limit_bytes = 1536,
                            .attention = AttentionImplementation::eager,
                            .fuse = true,
                            .cuda_graphs = false,
                            .pad_channels = 8,
                            .streams = 3,
                            .gpu = "t4",
                            .gpu_overrides = {{"l2_mib", 2, true}, {"sm_count", 40, false}},
                            .host = "2x",
                            .gpus_per_node = 4,
                            .network_gbit_per_s = 12.5,
                            .data_parallel = 4,
                            .tensor_parallel = 2,
                            .calibration = "it's.toml"};
    CHECK(scenario == expected);
    for (const ScenarioKey& key : get_scenario_keys()) CHECK_MESSAGE(!key.get(scenario).empty(), key.name);
    CHECK(apply_change(format_settings(get_settings(scenario))) == scenario);
    CHECK(get_settings({}).empty());
}

TEST_CASE("a later value of a key replaces an earlier one") {
    const Scenario base = apply_change("gpu.l2_mib=2x,dim=h=1,conv-algo=a:fft,b:fft");
    CHECK(apply_change("gpu.l2-mib=3x,dim=h=2,conv-algo=a:gemm", base) ==
          apply_change("gpu.l2_mib=3x,dim=h=2,conv-algo=b:fft,a:gemm"));
    CHECK(apply_change("conv-algo=gemm", base).conv_algo.size() == 1);
}

TEST_CASE("values accept the spellings that PyTorch prints") {
    CHECK(apply_change("dtype=torch.bfloat16,weight-dtype=torch.float8_e4m3fn,cache-dtype=half,mode=train,"
                       "layout=torch.channels_last,attention=flash_attention_2,optimizer=torch.optim.Adam") ==
          apply_change("dtype=bf16,weight-dtype=fp8,cache-dtype=fp16,mode=training,layout=nhwc,attention=flash,"
                       "optimizer=adam"));
    CHECK(apply_change("dtype=Float16,layout=contiguous_format") == apply_change("dtype=fp16,layout=nchw"));
    CHECK(apply_change("dtype=bf16-mixed") == apply_change("dtype=amp-bf16"));
    for (const char* shape : {"torch.Size([3, 8, 9])", "(3, 8, 9,)", "[3,8,9]"}) {
        Scenario scenario;
        apply_setting(scenario, {"input", shape});
        CHECK(scenario.input == std::vector<std::int64_t>{3, 8, 9});
    }
    CHECK_THROWS_WITH(apply_change("dtype=torch.float64"), doctest::Contains("'torch.float64'"));
    CHECK_THROWS_WITH(apply_change("layout=float16"), doctest::Contains("'float16'"));
}

TEST_CASE("the command line is quoted for a shell") {
    CHECK(format_predict_command(apply_change("net=it's here.onnx,conv-algo=a*:fft,fuse,cuda-graphs=no")) ==
          R"(sim predict --net 'it'\''s here.onnx' --conv-algo 'a*:fft' --fuse --cuda-graphs off)");
}

TEST_CASE("invalid settings are usage errors") {
    for (const char* text : {"batch=0", "batch=-4", "batch=1000000000000000000", "batch=1.5", "batch=nan", "batch=",
                             "batch=1,2", "input=3x", "dim=h", "dtype=fp64", "cache-dtype=int4", "conv-algo=framework",
                             "fuse=maybe", "gpu-memory-utilization=0", "gpu-memory-utilization=90",
                             "gpu-memory-utilization=nan", "gpu.l2_mib=-1", "gpu.l2_mib=inf", ""}) {
        CHECK_THROWS_AS_MESSAGE(apply_change(text), UsageError, text);
    }
    CHECK_THROWS_WITH(apply_change("bacth=2"), doctest::Contains("'batch'"));
    CHECK_THROWS_WITH(apply_change("gpu.dram_gb_per_sec=2x"), doctest::Contains("'dram_gb_per_s'"));
}

TEST_CASE("a pattern is a glob, or else a substring of the name") {
    CHECK(AlgorithmRule{"conv2"}.matches("layer1.0.conv2"));
    CHECK(AlgorithmRule{"layer?.*conv2"}.matches("layer1.0.conv2"));
    CHECK_FALSE(AlgorithmRule{"conv*"}.matches("layer1.0.conv2"));
}

TEST_CASE("durations and sizes are parsed with their units") {
    CHECK(parse_duration_us("t", "2.5 ms") == 2500);
    CHECK(parse_duration_us("t", "1s") == 1'000'000);
    CHECK_THROWS_AS(parse_duration_us("t", "10"), UsageError);
    CHECK(parse_bytes("b", "2MB") == 2'000'000);
    CHECK(parse_bytes("b", "2mib") == 2'097'152);
}

}  // namespace
}  // namespace layersim
