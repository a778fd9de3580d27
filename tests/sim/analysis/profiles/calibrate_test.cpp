#include <doctest/doctest.h>
#include <unistd.h>

#include <filesystem>
#include <format>
#include <random>

#include "calibration/coefficients/calibration_file.hpp"
#include "sim/analysis/profiles/measurement.hpp"
#include "sim/analysis/profiles/network_table.hpp"
#include "sim/commands/output_paths.hpp"
#include "sim/commands/profile_commands.hpp"
#include "sim/report/render.hpp"
#include "sim/support/files.hpp"
#include "tests/errors.hpp"
#include "tests/sim/scenarios.hpp"

namespace layersim {
namespace {

using doctest::Approx;

struct TemporaryDirectory {
    std::filesystem::path root = std::filesystem::temp_directory_path() / std::format("layersim-measured-{}", getpid());
    TemporaryDirectory() { std::filesystem::create_directory(root); }
    TemporaryDirectory(const TemporaryDirectory&) = delete;
    TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
    ~TemporaryDirectory() { std::filesystem::remove_all(root); }

    [[nodiscard]] std::string write(const char* name, std::string_view text) const {
        write_atomically(root / name, text);
        return root / name;
    }
};

/// The model's own layer times, each changed by `distort`.
template <class Distort>
std::string format_layer_table(const Scenario& scenario, Distort distort) {
    std::string text = "layer,time_us\n";
    for (const LayerPrediction& layer : predict(scenario).layers) {
        if (layer.gpu_time_us > 0) text += std::format("{},{}\n", layer.name, distort(layer.gpu_time_us));
    }
    return text;
}

TEST_CASE("a calibration fits a slower GPU despite outliers, and applies to that GPU only") {
    const TemporaryDirectory directory;
    const Scenario scenario{.net = "resnet50", .batch = 16, .gpu = "v100"};
    std::mt19937 random(3);
    int row = 0;
    const auto slower = [&](double time_us) {
        return time_us * 1.2 * std::normal_distribution(1.0, 0.01)(random) * (row++ % 40 == 0 ? 6 : 1);
    };
    const std::string output = directory.root / "mine.toml";
    run_calibrate_command({{directory.write("times.csv", format_layer_table(scenario, slower))}, scenario}, output);
    CHECK(load_calibration(output).sources == std::vector<std::string>{"times.csv"});

    const auto ratio = [&](Scenario other) {
        const double built_in_us = predict(other).total.gpu_time_us;
        other.calibration = output;
        return predict(other).total.gpu_time_us / built_in_us;
    };
    CHECK(ratio(scenario) == Approx(1.2).epsilon(0.02));
    CHECK(ratio({.net = "resnet101", .batch = 32, .gpu = "v100"}) == Approx(1.2).epsilon(0.03));
    CHECK(ratio({.net = "resnet50", .batch = 16, .framework = "mxnet", .gpu = "v100"}) > 1.1);
    CHECK(ratio({.net = "resnet50", .batch = 16, .gpu = "t4"}) == 1);
}

TEST_CASE("noise alone changes nothing") {
    const TemporaryDirectory directory;
    const Scenario scenario{.net = "resnet18", .batch = 8, .gpu = "t4"};
    std::mt19937 random(5);
    const auto noisy = [&](double time_us) { return time_us * std::normal_distribution(1.0, 0.03)(random); };
    const std::string output = directory.root / "mine.toml";
    const Report report =
        run_calibrate_command({{directory.write("times.csv", format_layer_table(scenario, noisy))}, scenario}, output);
    CHECK(load_calibration(output).factors.empty());
    CHECK(render_text(report).find("supports no change") != std::string::npos);
}

TEST_CASE("a rejected calibration leaves the output as it was") {
    const TemporaryDirectory directory;
    const std::string output = directory.write("mine.toml", "old");
    const auto calibrate = [&](const std::string& path, const Scenario& scenario) {
        return [=] { run_calibrate_command({{path}, scenario}, output); };
    };
    check_rejected(calibrate("calibration/tables/squeezenet1_1-layers.txt", {.net = "squeezenet1_1", .gpu = "v100"}),
                   "--gpu cpu");
    check_rejected(calibrate("calibration/tables/resnet101-caffe.txt", {.net = "resnet101_caffe", .gpu = "v100"}),
                   "--gpu unknown");
    check_rejected(calibrate("calibration/tables/squeezenet1_1-layers.txt", {.net = "vgg16"}),
                   "not a profile of the network");
    check_rejected(calibrate(directory.write("empty.txt", ""), {}), "empty");
    const Scenario scenario{.net = "alexnet", .gpu = "t4"};
    check_rejected(
        calibrate(directory.write("ns.csv", format_layer_table(scenario, [](double us) { return 1000 * us; })),
                  scenario),
        "unit of time");
    check_rejected(calibrate(output, {}), "overwrite");
    CHECK(read_text(output, kKiB) == "old");
}

/// Calibrates on the layer times of one scenario, while the flags give another. Returns the error.
std::string calibrate_as(std::string_view measured_settings, std::string_view given_settings) {
    const TemporaryDirectory directory;
    const std::string table =
        directory.write("times.csv", format_layer_table(parse_scenario(measured_settings), std::identity{}));
    const std::string output = directory.root / "mine.toml";
    const std::string message =
        capture_error([&] { run_calibrate_command({{table}, parse_scenario(given_settings)}, output); });
    CHECK_FALSE(file_exists(output));
    return message;
}

TEST_CASE("a fit under a wrong scenario is rejected, with the flag that explains the times") {
    for (const auto& [measured, given, expected_flag] : std::to_array<std::array<const char*, 3>>({
             {"net=alexnet,gpu=v100,batch=64,dtype=fp16", "net=alexnet,gpu=v100,batch=64", "--dtype fp16 explains"},
             {"net=alexnet,gpu=t4,batch=64", "net=alexnet,gpu=v100,batch=64", "--gpu t4 explains"},
             {"net=alexnet,gpu=t4,batch=256", "net=alexnet,gpu=t4", "--batch 256 explains"},
             {"net=resnet18,gpu=t4,batch=32", "net=resnet50,gpu=t4,batch=32", "--net resnet18 explains"},
         })) {
        const std::string message = calibrate_as(measured, given);
        CHECK_MESSAGE(message.contains(expected_flag), message);
        CHECK_MESSAGE(message.contains("assumed scenario (--net "), message);
    }
}

TEST_CASE("a table of steps without its dtype is rejected, unless the type is stated") {
    const TemporaryDirectory directory;
    const double time_us = predict_settings("net=alexnet,gpu=v100,batch=256,dtype=fp16").total.time_us;
    const std::string table =
        directory.write("steps.csv", std::format("net,gpu,batch,dtype,time_us\nalexnet,v100,256,,{}\n", time_us));
    check_rejected([&] { run_calibrate_command({{table}}, ""); }, "--dtype fp16 explains");
    const std::string report = render_text(run_calibrate_command({{table}, parse_scenario("dtype=fp16")}, ""));
    CHECK(report.contains("--net alexnet --batch 256 --mode inference --dtype fp16 --gpu v100-sxm2"));
}

/// Times of `measured_settings` at two batch sizes, in rows whose net and gpu cells are `cells`.
std::string format_step_table(const std::string& measured_settings, std::string_view cells, double time_factor = 1) {
    std::string text = "net,gpu,batch,dtype,time_us\n";
    for (const int batch : {1, 128}) {
        const double time_us = predict_settings(std::format("{},batch={}", measured_settings, batch)).total.time_us;
        text += std::format("{},{},fp32,{}\n", cells, batch, time_factor * time_us);
    }
    return text;
}

TEST_CASE("two steps of another GPU or network are rejected, and those of a slower machine are fitted") {
    const TemporaryDirectory directory;
    const auto calibrate = [&](const std::string& text, const Scenario& scenario = {}) {
        return [=, path = directory.write("steps.csv", text)] { run_calibrate_command({{path}, scenario}, ""); };
    };
    check_rejected(calibrate(format_step_table("net=resnet18,gpu=t4", "resnet18,"), {.gpu = "v100"}),
                   "--gpu t4 explains");
    check_rejected(calibrate(format_step_table("net=resnet18,gpu=t4", "resnet18, v100")),
                   "write t4 in place of 'v100' in the gpu column of steps.csv");
    check_rejected(calibrate(format_step_table("net=resnet18,gpu=t4", "resnet50,t4")),
                   "write resnet18 in place of 'resnet50' in the net column");
    CHECK_NOTHROW(calibrate(format_step_table("net=resnet18,gpu=v100", "resnet18,v100", 1.4))());
}

TEST_CASE("a table of layer times takes its scenario from its columns") {
    const TemporaryDirectory directory;
    const std::string header = "layer,batch_size,precision,gpu,time_us\nconv1,32,torch.float16,Tesla T4,100\n";
    const std::string table = directory.write("times.csv", header + "fc,32,torch.float16,Tesla T4,20\n");
    CHECK(render_text(run_validate_command({{table}, {.net = "resnet18", .gpu = "t4"}}))
              .contains("--batch 32 --mode inference --dtype fp16 --gpu t4"));
    check_rejected([&] { run_validate_command({{table}, {.net = "resnet18", .batch = 8}}); }, "but --batch is 8");
    const std::string mixed = directory.write("mixed.csv", header + "fc,64,torch.float16,Tesla T4,20\n");
    check_rejected([&] { run_validate_command({{mixed}, {.net = "resnet18"}}); }, "the values '32' and '64'");
}

TEST_CASE("a column that turns a feature on is read or rejected") {
    const auto read_row = [](std::string_view column, std::string_view cell) {
        return read_network_table(std::format("net,{},time_ms\ngpt2,{},1\n", column, cell), "steps.csv", {}).at(0);
    };
    CHECK(read_row("torch_compile", "True").scenario.compile == true);
    CHECK(read_row("cuda_graph", "1").scenario.cuda_graphs == true);
    for (const std::string_view column : {"amp", "use_tf32", "gradient_checkpointing", "is_training"}) {
        check_rejected([&] { read_row(column, "True"); }, "has no such parameter");
        CHECK(read_row(column, "False").scenario == Scenario{.net = "gpt2"});
    }
    check_rejected([&] { read_row("world_size", "8"); }, "world_size is '8'");
}

TEST_CASE("an output may not replace a file that is read beside a trtexec profile") {
    const TemporaryDirectory directory;
    const std::vector<Setting> inputs{{"profiles", directory.write("model.profile.json", "[]")}};
    for (const char* name : {"model.layers.json", "model.meta.json"}) {
        check_rejected([&] { check_output_paths({{"html", directory.write(name, "{}")}}, inputs); }, "would overwrite");
    }
    CHECK_NOTHROW(check_output_paths({{"html", directory.write("model.html", "")}}, inputs));
}

TEST_CASE("an operator table accepts PyTorch's spellings of its values") {
    const TemporaryDirectory directory;
    const std::string table =
        directory.write("ops.csv",
                        "op,n,c,h,w,k,kernel_size,dilation,padding,layout,pass,dtype,time_us\n"
                        "conv,8,64,56,56,64,5,2,4,nhwc,backward_filter,fp16,1\n"
                        "Conv2d,8,64,56,56,64,5,2,same,torch.channels_last,wgrad,16-mixed,1\n"
                        "conv,8,64,56,56,64,5,2,0,nchw,forward,int8,1\n"
                        "aten::conv2d,8,64,56,56,64,5,2,valid,channels_first,fwd,torch.qint8,1\n");
    const std::vector<MatchedRow> rows = measure_files(std::vector{table}, {.gpu = "t4"}).at(0).rows;
    const auto get_operator = [&](std::size_t index) { return rows.at(index).sample.steps.at(0).calls.at(0).op; };
    CHECK((get_operator(0) == get_operator(1)));
    CHECK((get_operator(2) == get_operator(3)));
}

TEST_CASE("a profile of one GPU cannot calibrate another of the same architecture") {
    const TemporaryDirectory directory;
    const std::string trace = directory.write("trace.json", R"({
        "deviceProperties": [{"id": 0, "name": "NVIDIA GeForce RTX 3090"}], "traceEvents": [
        {"ph": "X", "cat": "cpu_op", "name": "aten::mm", "tid": 1, "ts": 0, "dur": 9,
         "args": {"Input Dims": [[64, 32], [32, 16]], "Input type": ["float", "float"]}},
        {"ph": "X", "cat": "cuda_runtime", "name": "l", "tid": 1, "ts": 1, "dur": 1, "args": {"correlation": 1}},
        {"ph": "X", "cat": "kernel", "name": "sgemm", "ts": 5, "dur": 7, "args": {"correlation": 1}}]})");
    check_rejected([&] { run_calibrate_command({{trace}, {.gpu = "a100"}}, ""); }, "use --gpu rtx-3090");
}

TEST_CASE("one host-bound and one GPU-bound step calibrate the host") {
    const auto predict_us = [](const std::string& settings) { return predict_settings(settings).total.time_us; };
    for (const std::string host : {"0.5x", "2x"}) {
        const TemporaryDirectory directory;
        const std::string table = directory.write(
            "steps.csv", std::format("net,gpu,batch,dtype,time_us\nresnet18,v100,1,fp32,{}\nresnet18,v100,64,fp32,{}\n",
                                     predict_us("net=resnet18,gpu=v100,host=" + host),
                                     predict_us("net=resnet18,gpu=v100,batch=64,host=" + host)));
        const std::string output = directory.root / "mine.toml";
        run_calibrate_command({{table}}, output);
        // Another network on another GPU, which is host-bound too.
        CHECK(predict_us("net=resnet50,gpu=a100,calibration=" + output) ==
              Approx(predict_us("net=resnet50,gpu=a100,host=" + host)).epsilon(0.1));
        CHECK(predict_us("net=resnet18,gpu=v100,batch=128,calibration=" + output) ==
              Approx(predict_us("net=resnet18,gpu=v100,batch=128")).epsilon(0.02));
    }
}

TEST_CASE("a calibration selects its framework only for the GPU and the work that it measured") {
    const TemporaryDirectory directory;
    const auto get_release = [&](std::string_view framework, std::string_view scope, const std::string& settings) {
        const std::string path = directory.write(
            "mine.toml",
            std::format("sources = []\ngpus = [\"a100-80gb-sxm\"]\nframework = \"{}\"\n{}", framework,
                        scope.empty() ? "" : std::format("[factors.\"{}\"]\n\"host.dispatch\" = 1.1", scope)));
        const Prediction prediction = predict_settings(settings + ",calibration=" + path);
        const std::string release = prediction.setup.device->software->release();
        CHECK(has_note(prediction, "That framework is used") == (release == framework));
        return release;
    };
    const std::string cnn = "net=alexnet,gpu=a100-80gb-sxm";
    const std::string generation = "net=gpt2,generate=2,gpu=a100-80gb-sxm";
    const std::string default_release = predict_settings(cnn).setup.device->software->release();
    CHECK(get_release("pytorch@1.9", "", cnn) == default_release);
    CHECK(get_release("pytorch@1.9", "gpu a100-80gb-sxm", cnn) == default_release);
    CHECK(get_release("pytorch@1.9", "framework pytorch", cnn) == "pytorch@1.9");
    CHECK(get_release("pytorch@1.9", "framework pytorch", "net=alexnet,gpu=h100") == default_release);
    CHECK(get_release("pytorch@1.9", "framework pytorch", generation).starts_with("vllm"));
    CHECK(get_release("tensorrt@10.0", "gpu a100-80gb-sxm", cnn) == "tensorrt@10.0");
    CHECK(get_release("tensorrt@10.0", "gpu a100-80gb-sxm", cnn + ",mode=training") == default_release);
    CHECK(get_release("vllm@0.2", "framework vllm", cnn) == default_release);
    CHECK(get_release("vllm@0.2", "framework vllm", generation) == "vllm@0.2");
}

TEST_CASE("a calibration on a GPU with a built-in benchmark machine reaches predictions whole") {
    const TemporaryDirectory directory;
    const Scenario scenario = parse_scenario("net=vgg16,batch=64,gpu=h100,framework=pytorch@2.9");
    const std::string table =
        directory.write("times.csv", format_layer_table(scenario, [](double time_us) { return 1.15 * time_us; }));
    Scenario calibrated = scenario;
    calibrated.calibration = directory.root / "mine.toml";
    run_calibrate_command({{table}, scenario}, calibrated.calibration);
    CHECK(predict(calibrated).total.gpu_time_us / predict(scenario).total.gpu_time_us == Approx(1.15).epsilon(0.007));
}

TEST_CASE("a table of steps reads common column names, grouped digits and units") {
    const Scenario expected = parse_scenario("net=gpt2,gpu=t4,batch=2048,seq-len=1024,dtype=fp16,tensor-parallel=2");
    for (const std::string_view text : {
             "net,gpu,batch,seq_len,dtype,tensor_parallel,generate,time_ms\ngpt2,t4,2048,1024,fp16,2,,10.4\n",
             "Model,GPU,Batch Size,sequence_length,precision,tp,time\ngpt2,t4,\"2,048\",1 024,fp16,2.0,10.4 ms\n",
             "net\tgpu\tbs\tseqlen\tdtype\ttp\tgenerate\tLatency\ngpt2\tt4\t2,048\t1,024\tfp16\t2\t-\t0.0104s\n",
             "net;gpu;batch;seq-len;dtype;tp;time_ms\ngpt2;t4;2.048;1024;fp16;2;10,4\n",
         }) {
        CAPTURE(text);
        const std::vector<NetworkRow> rows = read_network_table(text, "steps.csv", {});
        REQUIRE(rows.size() == 1);
        CHECK(rows[0].scenario == expected);
        CHECK(rows[0].measured_us == Approx(10400));
    }
    check_rejected([] { read_network_table("net,global_batch,time_ms\ngpt2,64,1\n", "steps.csv", {}); },
                   "steps.csv:2: global_batch is '64'");
}

TEST_CASE("unused columns and flags are reported") {
    const TemporaryDirectory directory;
    const std::string steps = directory.write("steps.csv", "net,gpu,driver,time_ms\nalexnet,t4,550,2\n");
    CHECK(run_validate_command({{steps}}).notes.at(0).ends_with(": driver."));
    const std::string operators = directory.write("ops.csv", "op,gpu,rows,cols,time_us\nrelu,t4,8,8,2\n");
    CHECK(run_validate_command({{operators}, {.batch = 8}}).notes.at(0).ends_with("not used: --batch."));
}

}  // namespace
}  // namespace layersim
