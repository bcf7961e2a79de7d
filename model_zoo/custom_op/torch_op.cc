// The op for torch, on the C interface of its headers, which compiles in well under a second.
#include <torch/csrc/inductor/aoti_torch/c/shim.h>

namespace {

void affine(StableIValue *stack, uint64_t, uint64_t) {
    auto input = reinterpret_cast<AtenTensorHandle>(stack[0]);
    AtenTensorHandle output;
    void *data;
    int64_t count;
    aoti_torch_clone(input, &output);
    aoti_torch_delete_tensor_object(input);
    aoti_torch_get_data_ptr(output, &data);
    aoti_torch_get_numel(output, &count);
    for (float *value = static_cast<float *>(data); count--; value++) *value = 2 * *value + 1;
    stack[0] = reinterpret_cast<StableIValue>(output);
}

__attribute__((constructor)) void register_op() {
    TorchLibraryHandle schemas, kernels;
    aoti_torch_library_init_def("servecheck", __FILE__, __LINE__, &schemas);
    aoti_torch_library_def(schemas, "servecheck_affine(Tensor x) -> Tensor");
    aoti_torch_library_init_impl("servecheck", "CPU", __FILE__, __LINE__, &kernels);
    aoti_torch_library_impl(kernels, "servecheck_affine", affine);
}

}  // namespace
