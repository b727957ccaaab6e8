// The hash of format/src/hash.rs for one 16-byte block, in the C that OpenCL and CUDA have in common.
// Whoever includes it defines DEVICE, which stands before a function.

DEVICE void hash_round(unsigned x[4]) {
    unsigned long low = (unsigned long)x[0] * 0xD2511F53u, high = (unsigned long)x[2] * 0xCD9E8D57u;
    x[0] = (unsigned)(high >> 32) ^ x[1];
    x[1] = (unsigned)high;
    x[2] = (unsigned)(low >> 32) ^ x[3];
    x[3] = (unsigned)low;
}

// Turns the block at `position` into its share of the sum.
DEVICE void hash_mix(unsigned x[4], unsigned long position) {
    x[0] ^= 0x9E3779B9u, x[1] ^= 0xBB67AE85u, x[2] ^= 0x3C6EF372u, x[3] ^= 0xA54FF53Au;
    hash_round(x), hash_round(x);
    x[0] ^= (unsigned)position, x[1] ^= (unsigned)(position >> 32);
    x[2] ^= (unsigned)position, x[3] ^= (unsigned)(position >> 32);
    hash_round(x), hash_round(x), hash_round(x), hash_round(x);
}
