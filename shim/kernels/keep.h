// Where a launch's evidence goes, in the C that OpenCL and CUDA have in common. src/observe/reserve.rs is the host's side.
//
// The reserve is a ring behind a header. Positions count units, and only grow.

enum { UNIT = 256, RING = 1 << 18 };

// Where the ring's head is after `need` more units in one piece, or `head` if they do not fit. Infinities are often there on
// purpose, so they leave half the ring to NaNs.
DEVICE unsigned advance(unsigned head, unsigned tail, unsigned need, int is_for_nans) {
    unsigned left = RING - head % RING, end = head + need + (need > left ? left : 0);
    return end - tail <= (is_for_nans ? RING : RING / 2) ? end : head;
}

// Where the `kept` bytes of a buffer start that lie around the same fraction of it as byte `first` does of the guilty one.
DEVICE unsigned window_start(unsigned bytes, unsigned kept, unsigned first, unsigned guilty_bytes) {
    // Half of what is kept lies before it. A comparison and a subtraction would become an instruction that Oclgrind lacks.
    long start = (long)((unsigned long)first * bytes / guilty_bytes) - kept / 2, last = (long)bytes - kept;
    if (start > last) start = last;
    return start <= 0 ? 0 : (start + 15) / 16 * 16;
}
