/* Stands in front of the loader, and has an extension function of every name. */
static long sum(long a, long b, long c, long d, long e, long f, long g, long h) { return a + b + c + d + e + f + g + h; }

void *clGetExtensionFunctionAddressForPlatform(void *platform, const char *name) { return sum; }
