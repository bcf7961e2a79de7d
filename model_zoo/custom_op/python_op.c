/* The op as a plain function. It needs no other library, so it loads into any image. */
#include <stddef.h>

#ifdef OTHER_VERSION
/* What a library for another version of a framework comes to: a symbol that nothing defines. */
extern float servecheck_other_version;
#define OFFSET servecheck_other_version
#else
#define OFFSET 1
#endif

void servecheck_affine(const float *x, float *y, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] = 2 * x[i] + OFFSET;
}
