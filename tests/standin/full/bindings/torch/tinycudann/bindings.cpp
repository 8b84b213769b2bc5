// The only file that includes torch. Its names are those that upstream's modules.py calls.
#include <torch/extension.h>

#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>

#include <tiny-cuda-nn/model.h>

namespace pybind11::detail {

template <> struct type_caster<tcnn::json> {
    PYBIND11_TYPE_CASTER(tcnn::json, const_name("dict"));

    bool load(handle object, bool) {
        value = tcnn::json::parse(module_::import("json").attr("dumps")(object).cast<std::string>());
        return true;
    }

    static handle cast(const tcnn::json& config, return_value_policy, handle) {
        return module_::import("json").attr("loads")(config.dump()).release();
    }
};

}  // namespace pybind11::detail

namespace {

enum class Precision { Fp32, Fp16 };

Precision preferred_precision() { return tcnn::half_precision() ? Precision::Fp16 : Precision::Fp32; }

struct Context {
    torch::Tensor activations;
};

// The kernels compute in fp32. Only what goes in and out has the module's precision.
struct Module {
    tcnn::Model model;
    Precision precision;

    torch::ScalarType dtype() const { return precision == Precision::Fp16 ? torch::kHalf : torch::kFloat; }

    torch::Tensor last_stage(const torch::Tensor& values, int64_t n_rows) const {
        return values.slice(0, values.size(0) - n_rows * model.n_outputs()).view({n_rows, model.n_outputs()});
    }

    std::tuple<Context, torch::Tensor> fwd(torch::Tensor input, torch::Tensor params) const {
        TORCH_CHECK(input.is_cuda() && input.is_contiguous() && input.size(1) == model.n_inputs(), "bad input");
        TORCH_CHECK(params.device() == input.device() && (size_t)params.numel() == model.n_params(), "bad parameters");
        const c10::cuda::CUDAGuard guard(input.device());
        const int64_t n_rows = input.size(0);
        const torch::Tensor weights = params.to(torch::kFloat);
        const torch::Tensor activations = torch::empty({n_rows * (int64_t)model.n_activations()}, input.options());
        model.forward(
            at::cuda::getCurrentCUDAStream().stream(), n_rows, input.data_ptr<float>(), weights.data_ptr<float>(),
            activations.data_ptr<float>()
        );
        return {Context{activations}, last_stage(activations, n_rows).to(dtype(), false, true)};
    }

    std::tuple<py::object, torch::Tensor> bwd(
        const Context& context, torch::Tensor input, torch::Tensor params, torch::Tensor, torch::Tensor output_gradient
    ) const {
        TORCH_CHECK(!input.requires_grad(), "The stand-in has no gradient for its input.");
        const c10::cuda::CUDAGuard guard(input.device());
        const torch::Tensor weights = params.to(torch::kFloat);
        const torch::Tensor gradients = torch::empty_like(context.activations);
        const torch::Tensor params_gradient = torch::zeros_like(weights);
        last_stage(gradients, input.size(0)).copy_(output_gradient);
        model.backward(
            at::cuda::getCurrentCUDAStream().stream(), input.size(0), input.data_ptr<float>(), weights.data_ptr<float>(),
            context.activations.data_ptr<float>(), gradients.data_ptr<float>(), params_gradient.data_ptr<float>()
        );
        return {py::none(), params_gradient.to(dtype())};
    }
};

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    using tcnn::json;

    py::enum_<Precision>(m, "Precision").value("Fp32", Precision::Fp32).value("Fp16", Precision::Fp16);
    py::class_<Context>(m, "Context");
    py::class_<Module>(m, "Module")
        .def("fwd", &Module::fwd)
        .def("bwd", &Module::bwd)
        .def("initial_params", [](const Module& self, size_t seed) {
            return torch::tensor(self.model.initial_params(seed)).cuda();
        })
        .def("n_params", [](const Module& self) { return self.model.n_params(); })
        .def("n_output_dims", [](const Module& self) { return self.model.n_outputs(); })
        .def("param_precision", [](const Module& self) { return self.precision; })
        .def("hyperparams", [](const Module& self) { return self.model.hyperparams(); });

    m.def("create_encoding", [](unsigned n_inputs, const json& encoding, Precision precision) {
        return Module{{n_inputs, 0, encoding, nullptr}, precision};
    });
    m.def("create_network", [](unsigned n_inputs, unsigned n_outputs, const json& network) {
        return Module{{n_inputs, n_outputs, nullptr, network}, preferred_precision()};
    });
    m.def("create_network_with_input_encoding", [](unsigned n_inputs, unsigned n_outputs, const json& encoding, const json& network) {
        return Module{{n_inputs, n_outputs, encoding, network}, preferred_precision()};
    });
    m.def("preferred_precision", &preferred_precision);
    m.def("default_loss_scale", [](Precision precision) { return precision == Precision::Fp16 ? 128.0f : 1.0f; });
    m.def("batch_size_granularity", [] { return 256; });
    m.def("has_networks", [] { return true; });
    m.def("free_temporary_memory", [] {});
    m.def("supports_jit_fusion", &tcnn::supports_jit_fusion);
    m.def("compile_to_ptx", &tcnn::compile_to_ptx);
}
