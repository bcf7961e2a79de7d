/* The op for ONNX Runtime, on version 1 of its C API, which every later version keeps.
 *
 * The API is a table of functions that the runtime hands over, so this needs no header and links
 * to nothing. Neither Triton's images nor the Python package come with the header.
 */
#include <stddef.h>
#include <stdint.h>

#ifdef OTHER_VERSION
#define API_VERSION 9999
#else
#define API_VERSION 1
#endif

/* Places in the table `OrtApi`. */
enum {
    CreateStatus = 0,
    CreateCustomOpDomain = 26,
    CustomOpDomain_Add = 27,
    AddCustomOpDomain = 28,
    GetTensorMutableData = 51,
    GetDimensions = 62,
    GetTensorTypeAndShape = 65,
    KernelContext_GetInput = 90,
    KernelContext_GetOutput = 91,
    ReleaseTensorTypeAndShapeInfo = 99,
};
enum { ORT_FAIL = 1, ELEMENT_FLOAT = 1, RANK = 2 };

static void *const *api;
#define CALL(name, ...) ((void *(*)(__VA_ARGS__))api[name])

static void compute(void *kernel, void *context) {
    void *input, *output, *info;
    int64_t shape[RANK];
    float *x, *y;
    CALL(KernelContext_GetInput, void *, size_t, void *)(context, 0, &input);
    CALL(GetTensorTypeAndShape, void *, void *)(input, &info);
    CALL(GetDimensions, void *, void *, size_t)(info, shape, RANK);
    CALL(ReleaseTensorTypeAndShapeInfo, void *)(info);
    CALL(KernelContext_GetOutput, void *, size_t, void *, size_t, void *)(
        context, 0, shape, RANK, &output);
    CALL(GetTensorMutableData, void *, void *)(input, &x);
    CALL(GetTensorMutableData, void *, void *)(output, &y);
    for (int64_t i = 0; i < shape[0] * shape[1]; i++) y[i] = 2 * x[i] + 1;
}

static void *create_kernel(void *op, void *given_api, void *info) { return op; }
static void destroy_kernel(void *kernel) {}
static const char *name(void *op) { return "servecheck_affine"; }
static const char *cpu_provider(void *op) { return NULL; }
static int float_type(void *op, size_t index) { return ELEMENT_FLOAT; }
static size_t one(void *op) { return 1; }
static int is_required(void *op, size_t index) { return 0; }

/* `OrtCustomOp`. The last two came in version 8, and newer runtimes call them at any version. */
static struct {
    uint32_t version;
    void *members[64];
} op = {
    API_VERSION,
    {create_kernel, name, cpu_provider, float_type, one, float_type, one, compute, destroy_kernel,
     is_required, is_required},
};

struct ApiBase {
    void *const *(*GetApi)(uint32_t version);
};

void *RegisterCustomOps(void *options, const struct ApiBase *base) {
    void *domain, *status;
    if (!(api = base->GetApi(API_VERSION))) {
        api = base->GetApi(1);
        return CALL(CreateStatus, int, const char *)(
            ORT_FAIL, "servecheck_other_version: this library needs a later ONNX Runtime");
    }
    if ((status = CALL(CreateCustomOpDomain, const char *, void *)("servecheck", &domain)) ||
        (status = CALL(CustomOpDomain_Add, void *, void *)(domain, &op)))
        return status;
    return CALL(AddCustomOpDomain, void *, void *)(options, domain);
}
