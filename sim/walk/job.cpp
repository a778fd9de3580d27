#include "sim/walk/job.hpp"

#include <algorithm>

#include "sim/passes/layout.hpp"
#include "sim/support/error.hpp"
#include "sim/walk/numerics.hpp"

namespace layersim {
namespace {

/// CUDA has at most this many hardware work queues, however many streams there are.
constexpr std::int64_t kMaxStreams = 32;

bool records_training(const Network& network) {
    for (LayerId id = 0; network.info().recorded_step && id < network.size(); ++id) {
        if (network[id].pass != LayerPass::forward) return true;
    }
    return false;
}

/// No pass adds a backward pass to a recorded step.
void check_recorded_step(const Scenario& scenario, const Network& network) {
    const std::string& checkpointing = scenario.activation_checkpointing;
    if (!checkpointing.empty() && checkpointing != "none") {
        throw InputError(
            "--activation-checkpointing '{}' cannot change the recorded step '{}'; record a step that uses it, or use "
            "layersim.from_torch",
            make_excerpt(checkpointing), make_excerpt(network.info().name));
    }
    if (scenario.mode == Mode::training && !records_training(network)) {
        throw InputError(
            "--mode training needs a backward pass, and the recorded step '{}' has none; record a training step, or "
            "use layersim.from_torch",
            make_excerpt(network.info().name));
    }
}

void check_support(const Scenario& scenario, const Network& graph, const Device& device) {
    const NetworkInfo& network = graph.info();
    const SoftwareStack& framework = *device.software;
    const bool training = scenario.mode == Mode::training;
    if (network.recorded_step) check_recorded_step(scenario, graph);
    if (training && scenario.generate) throw InputError("--generate is for inference; leave it out to train");
    if (!framework.supports_training && (training || records_training(graph))) {
        throw InputError("{} runs inference only; train under pytorch or pytorch-compile", framework.name);
    }
    if (framework.is_library) {
        throw InputError("{} runs single operators, for --ops; give a network a framework such as pytorch",
                         framework.name);
    }
    // The device `unknown` stands for any that a profile was recorded on.
    if (const auto support = check_gpu_support(framework, device.gpu); !support && device.gpu.id != "unknown") {
        throw InputError("{}; select another --framework or --gpu", support.error());
    }
    if (device.gpu.vendor == Vendor::cpu && std::max(scenario.data_parallel, scenario.tensor_parallel) > 1) {
        throw InputError("--data-parallel and --tensor-parallel need GPUs, and '{}' has no links", device.gpu.id);
    }
    if (!network.config && scenario.generate) {
        throw InputError("--generate needs a Hugging Face config or a built-in transformer, which '{}' is not",
                         make_excerpt(network.name));
    }
    if (framework.is_serving_engine && !network.transformer && !network.recorded_step) {
        throw InputError("{} serves only transformers, which '{}' is not; use --framework pytorch or tensorrt",
                         framework.name, make_excerpt(network.name));
    }
    if (scenario.generate && (network.config->head != ModelHead::language_model ||
                              network.config->family.architecture == ModelFamily::Architecture::encoder)) {
        throw InputError("{} cannot generate: its architectures field names no causal language model", network.name);
    }
}

/// torch.compile selects the stack NAME-compile in place of NAME. --compile decides, or else --framework, or else the
/// traced module. The reference lasts until the next device is loaded.
const LoadedDevice& resolve_device(const Scenario& scenario, const NetworkInfo& network, ResourceCache& resources) {
    constexpr std::string_view kSuffix = "-compile";
    const LoadedDevice& loaded = resources.get_device(scenario);
    const SoftwareStack& software = *loaded.device->software;
    const bool is_compiled = software.name.ends_with(kSuffix);
    const bool module_compiles = network.compiled && scenario.framework.empty() && software.runs_python_modules;
    if (scenario.compile.value_or(is_compiled || module_compiles) == is_compiled) return loaded;
    if (!is_compiled && !software.runs_python_modules) {
        throw InputError("--compile on is torch.compile, which {} does not offer; add --framework pytorch",
                         software.name);
    }
    Scenario variant = scenario;
    variant.framework = is_compiled ? software.name.substr(0, software.name.size() - kSuffix.size())
                                    : software.name + std::string(kSuffix);
    if (scenario.framework.contains('@')) variant.framework += "@" + software.version;
    return resources.get_device(variant);
}

Fusion resolve_fusion(std::optional<bool> requested, Fusion framework_default) {
    if (!requested) return framework_default;
    return *requested ? std::max(framework_default, Fusion::epilogue) : Fusion::none;
}

/// Whether the framework runs a config's model with transformers' code, and not with its own.
bool runs_transformers(const SoftwareStack& framework) {
    return framework.supports_training && !framework.is_serving_engine;
}

AttentionImplementation select_default_attention(const SoftwareStack& framework, const NetworkInfo& network) {
    const bool is_eager =
        !framework.fuses_attention ||
        (network.config && network.config->defaults_to_eager_attention && runs_transformers(framework));
    return is_eager ? AttentionImplementation::eager : AttentionImplementation::flash;
}

Setup make_setup(const Scenario& scenario, const Network& network, const std::shared_ptr<const Device>& device) {
    const SoftwareStack& framework = *device->software;
    // torch.compile's modes reduce-overhead and max-autotune replay CUDA graphs.
    const bool replays_by_default = framework.is_serving_engine
                                        ? scenario.generate.has_value()
                                        : network.info().cuda_graphs && framework.fusion == Fusion::compiler;
    const Optimizer default_optimizer = network.info().transformer ? Optimizer::adam : Optimizer::sgd;
    Setup setup{
        .network = network.info().name,
        .device = device,
        .mode = scenario.mode,
        .optimizer = scenario.mode == Mode::training ? scenario.optimizer.value_or(default_optimizer) : Optimizer::none,
        .attention = scenario.attention.value_or(select_default_attention(framework, network.info())),
        .fuse = resolve_fusion(scenario.fuse, framework.fusion) >= Fusion::epilogue,
        .cuda_graphs = scenario.cuda_graphs.value_or(replays_by_default),
        .batch = scenario.batch.value_or(network.batch()),
        .seq_len = network.info().seq_len,
        .generate = scenario.generate,
        .data_parallel = scenario.data_parallel,
        .tensor_parallel = scenario.tensor_parallel};
    if (setup.mode == Mode::training && !scenario.activation_checkpointing.empty()) {
        setup.activation_checkpointing = scenario.activation_checkpointing;
    }
    if (framework.is_serving_engine) {
        setup.gpu_memory_utilization = scenario.gpu_memory_utilization.value_or(framework.gpu_memory_utilization);
    }
    return setup;
}

/// A default of TF32 for cuDNN alone leaves a network without cuDNN layers in fp32.
void drop_unused_tf32(const Network& network, Numerics& numerics, Setup& setup) {
    if (numerics.convolutions != DataType::tf32 || numerics.matmuls != DataType::fp32) return;
    for (LayerId id = 0; id < network.size(); ++id) {
        if (network[id].is<ConvOp, RecurrentOp>()) return;
    }
    setup.dtype.type = numerics.convolutions = DataType::fp32;
}

/// A model with its own autocast needs that type, and its MFU is relative to that type's peak.
void resolve_layer_autocast(const Network& network, Setup& setup) {
    for (LayerId id = 0; id < network.size(); ++id) {
        const std::optional<DataType> type = network[id].autocast;
        if (!type || !is_half(*type)) continue;
        require_type(setup.device->gpu, *type);
        if (get_element_bytes(setup.dtype.type) > get_element_bytes(*type))
            setup.dtype = {.type = *type, .mixed = true};
    }
}

PassOptions make_pass_options(const Scenario& scenario, const NetworkInfo& network, const Setup& setup,
                              const Numerics& numerics) {
    const SoftwareStack& framework = *setup.device->software;
    const bool selects_flash_kernel = scenario.attention ? scenario.attention == AttentionImplementation::flash
                                                         : network.config && network.config->selects_flash_kernel;
    PassOptions options{.framework = &framework,
                        .numerics = numerics,
                        .training = setup.mode == Mode::training,
                        .optimizer = setup.optimizer,
                        .attention = setup.attention,
                        .selects_flash_kernel = selects_flash_kernel,
                        .fusion = resolve_fusion(scenario.fuse, framework.fusion),
                        .conv_algo = scenario.conv_algo,
                        .activation_checkpointing = scenario.activation_checkpointing,
                        .batch = static_cast<double>(setup.batch),
                        .pad_channels = static_cast<double>(scenario.pad_channels),
                        .data_parallel = static_cast<double>(setup.data_parallel),
                        .data_parallel_stride = static_cast<double>(setup.tensor_parallel),
                        .l2_bytes = setup.device->gpu.l2_bytes()};
    if (scenario.workspace_limit_bytes) {
        options.workspace_limit_bytes = static_cast<double>(*scenario.workspace_limit_bytes);
    }
    return options;
}

TransformerBuildOptions make_build_options(const Scenario& scenario, const Job& job) {
    // The usual layout of GPTQ and AWQ: a 16-bit scale for 128 weights.
    constexpr WeightFormat kInt4{.type = DataType::int4, .bits = 4, .group_size = 128, .scale_bytes = 2};
    const TransformerConfig& config = *job.network().info().config;
    const SoftwareStack& framework = *job.options.framework;
    const Numerics& numerics = job.options.numerics;
    TransformerBuildOptions options{
        .phase = scenario.generate ? Phase::prefill : Phase::step,
        .seq_len = job.setup.seq_len.value_or(1),
        .serving = framework.is_serving_engine,
        .use_cache = config.use_cache && runs_transformers(framework) && !job.options.training && !scenario.generate,
        .cache_dtype = numerics.cache,
        .uses_checkpoint_formats = uses_checkpoint_quantization(scenario, config)};
    if (!scenario.input.empty()) options.image = Shape(scenario.input);
    if (numerics.gemm_weights || get_element_bytes(numerics.matmuls) <= 1) {
        options.unquantized_weight_dtype = numerics.weights;
    }
    if (scenario.weight_dtype == DataType::int4) options.block_format = kInt4;
    return options;
}

/// The graph that one GPU runs.
SharedNetwork apply_graph_passes(const Scenario& scenario, const SharedNetwork& network, ResourceCache& resources) {
    return resources.apply_graph_passes(network, {.tensor_parallel = scenario.tensor_parallel});
}

/// The graph of a decoding step that finds `cached_tokens` in the KV cache.
SharedNetwork get_decoder(const Scenario& scenario, const Job& job, double cached_tokens, ResourceCache& resources) {
    const std::shared_ptr<const TransformerConfig>& config = job.network().info().config;
    TransformerBuildOptions options = make_build_options(scenario, job);
    options.phase = Phase::decode;
    if (config->decoder_layers == 0) options.seq_len = 1;  // One graph serves every prompt.
    if (expands_latent_cache(*config, options)) options.cached_tokens = static_cast<std::int64_t>(cached_tokens);
    return apply_graph_passes(scenario, resources.get_transformer(config, options), resources);
}

/// Builds the graph of the step, or of the prompt, as this framework runs it.
void resolve_transformer(const Scenario& scenario, ResourceCache& resources, Job& job) {
    const std::shared_ptr<const TransformerConfig> config = job.network().info().config;
    const std::int64_t generated = scenario.generate.value_or(0);
    if (!config->family.has_image_input) {
        job.setup.seq_len = scenario.seq_len.value_or(
            std::min(*job.setup.seq_len, generated > 0 ? get_default_seq_len(*config, generated) : kMaxElements));
        check_seq_len(*config, *job.setup.seq_len, generated);
    }
    job.first = resources.get_transformer(config, make_build_options(scenario, job));
}

void add_stages(const Scenario& scenario, ResourceCache& resources, Job& job) {
    const Setup& setup = job.setup;
    const double sequences = job.options.framework->is_serving_engine ? static_cast<double>(setup.batch) : 0;
    // An engine replays its decoding steps, whose shapes repeat, and launches the prompt kernel by kernel.
    const TransformerConfig* config = job.network().info().config.get();
    const double logits = setup.generate ? sequences * static_cast<double>(config->vocab_size) : 0;
    const StepContext first{setup.generate ? scenario.cuda_graphs.value_or(false) : setup.cuda_graphs, sequences, 0,
                            logits};
    job.stages.push_back(
        {.loaded = job.first.get(), .phase = setup.generate ? Phase::prefill : Phase::step, .context = first});
    if (!setup.generate) return;

    const auto add_decoder = [&](double cached_tokens) {
        job.decoders.push_back(get_decoder(scenario, job, cached_tokens, resources));
        return job.decoders.back().get();
    };
    const double prompt = config->decoder_layers > 0 ? 1 : static_cast<double>(*setup.seq_len);
    const auto later_tokens = static_cast<double>(*setup.generate - 1);
    for (const QuadratureNode& node :
         compute_decode_quadrature(prompt, later_tokens, static_cast<double>(config->window))) {
        const StepContext decode_context{setup.cuda_graphs, sequences, sequences * node.cached_tokens, logits};
        job.stages.push_back(
            {add_decoder(node.cached_tokens), Phase::decode, node.cached_tokens, node.steps, decode_context});
    }
    job.stages.push_back({add_decoder(prompt + later_tokens), Phase::decode, prompt + later_tokens, 0});
}

}  // namespace

Job resolve_scenario(const Scenario& scenario, ResourceCache& resources) {
    const SharedNetwork loaded = resources.get_network(scenario);
    const NetworkInfo& info = loaded->network->info();
    const LoadedDevice& device = resolve_device(scenario, info, resources);
    Job job{.setup = make_setup(scenario, *loaded->network, device.device),
            .workload = scenario.generate  ? Workload::generation
                        : info.transformer ? Workload::transformer
                                           : Workload::cnn,
            .parameters = loaded->parameters,
            .stream_count = static_cast<int>(std::min(scenario.streams, kMaxStreams)),
            .first = loaded,
            .calibration_note = device.calibration_note};
    check_support(scenario, *loaded->network, *job.setup.device);
    Numerics numerics = resolve_numerics(scenario, info, job.setup);
    drop_unused_tf32(*loaded->network, numerics, job.setup);
    resolve_layer_autocast(*loaded->network, job.setup);
    job.options = make_pass_options(scenario, info, job.setup, numerics);
    if (job.options.framework->runs_python_modules) {
        job.options.decompositions = {info.hugging_face, info.tanh_gelu};
    }
    if (info.config) resolve_transformer(scenario, resources, job);
    job.first = apply_graph_passes(scenario, job.first, resources);
    job.setup.layout = job.options.layout = select_layout(job.network(), job.options, scenario.layout);
    // In training, autograd saves nearly all of those tensors for longer.
    job.keeps_python_references = job.options.framework->runs_python_modules && !job.options.training &&
                                  job.options.fusion == Fusion::none && !info.recorded_step;
    add_stages(scenario, resources, job);
    return job;
}

}  // namespace layersim
