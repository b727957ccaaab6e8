// Hashes buffers and scans them for NaNs and infinities, all buffers of a launch at once. It follows hash.h.
// With CONTIGUOUS, for CPUs, a work-item takes one run of blocks; otherwise neighbours take neighbouring blocks.

enum { HASH = 1, SCAN = 2, REMEMBER = 4, COMPARE = 8, UNWRITTEN = 16 };

typedef struct {
    uint count, fresh, first;
} Tally;

// At most 2 GiB of one buffer, and the answer about them. src/opencl/probe.rs has the same structure.
typedef struct {
    // In bytes from the buffer's start.
    ulong start;
    // Where its marks are: a byte for each eight, which says what was bad there before the launch.
    ulong marks;
    // The sign bits of the numbers in a word, and of those in four words in a row that are not padding.
    ulong signs, used[4];
    // Added to a word without its signs, these carry into the sign of each NaN, and of each NaN or infinity.
    ulong nan_carry, bad_carry;
    uint bytes, buffer, flags, number_size;
    uint sum[4];
    Tally tallies[2];
} Task;

typedef struct {
    uint first, end, step;
} Share;

static Share share_of(uint count) {
    uint item = get_global_id(0), items = get_global_size(0);
#ifdef CONTIGUOUS
    uint each = (count + items - 1) / items;
    Share share = {min(item * each, count), min((item + 1) * each, count), 1};
#else
    Share share = {item, count, items};
#endif
    return share;
}

// Any block, also one that is cut short or not aligned.
static uint4 load_block(global const uchar *data, uint bytes, uint block) {
    if (((size_t)data & 15) == 0 && block < bytes / 16) return ((global const uint4 *)data)[block];
    uint x[4] = {0, 0, 0, 0};
    for (uint at = 0; at < min(16u, bytes - block * 16); at++) x[at / 4] |= (uint)data[block * 16 + at] << at % 4 * 8;
    return (uint4)(x[0], x[1], x[2], x[3]);
}

static uint4 hash_blocks(global const uchar *data, uint bytes, ulong first_position) {
    uint quick = (size_t)data & 15 ? 0 : bytes / 16, a = 0, b = 0, c = 0, d = 0;
    Share share = share_of(quick);
    for (size_t block = share.first; block < share.end; block += share.step) {
#ifdef CONTIGUOUS
        // Scalars, which the compiler turns into wider vectors than a block.
        global const uint *from = (global const uint *)data + block * 4;
        uint x[4] = {from[0], from[1], from[2], from[3]};
#else
        uint4 from = ((global const uint4 *)data)[block];
        uint x[4] = {from.x, from.y, from.z, from.w};
#endif
        hash_mix(x, first_position + block);
        a += x[0], b += x[1], c += x[2], d += x[3];
    }
    share = share_of((bytes + 15) / 16 - quick);
    for (uint block = quick + share.first; block < quick + share.end; block += share.step) {
        uint4 from = load_block(data, bytes, block);
        uint x[4] = {from.x, from.y, from.z, from.w};
        hash_mix(x, first_position + block);
        a += x[0], b += x[1], c += x[2], d += x[3];
    }
    return (uint4)(a, b, c, d);
}

// Most buffers hold nothing bad, and this is all that they cost.
static bool is_clean(global const uchar *data, uint bytes, ulong signs, ulong carry) {
    Share share = share_of((bytes + 15) / 16);
    uint end = min(share.end, bytes / 16);
    // The careful loop takes a last block that is cut short.
    bool has_rest = end < share.end && share.first <= end && (end - share.first) % share.step == 0;
    if ((size_t)data & 15 || has_rest) return false;
    ulong carries = 0;
#ifdef CONTIGUOUS
    for (size_t word = share.first * 2; word < end * 2; word++) carries |= (((global const ulong *)data)[word] & ~signs) + carry;
#else
    for (uint block = share.first; block < end; block += share.step) {
        ulong2 sums = (((global const ulong2 *)data)[block] & ~signs) + carry;
        carries |= sums.x | sums.y;
    }
#endif
    return (carries & signs) == 0;
}

// The top bit of each byte, gathered in one.
static uint gather(ulong tops) {
    return (tops >> 7) * 0x0102040810204080ul >> 56;
}

// The marks of the numbers that are NaNs as arithmetic makes them. Garbage, such as an integer -1, has other bits.
static uint computed_nans(ulong word, uint number_size, ulong nan_carry) {
    ulong sign = 1ul << (number_size * 8 - 1), infinity = sign - 1 - (nan_carry & (sign - 1));
    ulong quiet = infinity | (infinity & -infinity) >> 1;
    uint marks = 0;
    for (uint byte = 0; byte < 8; byte += number_size) {
        ulong number = word >> byte * 8 & (sign | (sign - 1));
        if ((number & ~sign) == quiet || number == sign - 1) marks |= 1 << (byte + number_size - 1);
    }
    return marks;
}

static void count(Tally *tally, uint found, uint known, uint word, uint number_size) {
    uint fresh = found & ~known;
    tally->count += popcount(found);
    tally->fresh += popcount(fresh);
    if (fresh) tally->first = min(tally->first, word * 8 + popcount((fresh & -fresh) - 1) + 1 - number_size);
}

static void scan_blocks(global const uchar *data, global const Task *task, global uchar *marks, Tally tallies[2]) {
    uint bytes = task->bytes, flags = task->flags, number_size = task->number_size;
    ulong signs = task->signs, nan_carry = task->nan_carry, bad_carry = task->bad_carry;
    // A number's top byte marks a NaN and the one below an infinity. A number of one byte has one mark for both.
    // Both marks stand for garbage in memory that was never written, which must not hide a NaN computed in its place.
    uint inf_shift = number_size > 1;
    Share share = share_of((bytes + 15) / 16);
    if (is_clean(data, bytes, signs, bad_carry)) {
        if (flags & REMEMBER)
            for (size_t block = share.first; block < share.end; block += share.step) ((global ushort *)marks)[block] = 0;
        return;
    }
    for (uint block = share.first; block < share.end; block += share.step) {
        ulong2 words = as_ulong2(load_block(data, bytes, block));
        for (uint word = block * 2; word < block * 2 + 2; word++) {
            ulong bits = word % 2 ? words.y : words.x, value = bits & ~signs;
            ulong bad = (value + bad_carry) & task->used[word % 4];
            uint mark = 0;
            if (bad) {
                uint nans = gather((value + nan_carry) & bad), infs = gather(bad) ^ nans;
                uint known = flags & COMPARE ? marks[word] : 0;
                uint computed = flags & UNWRITTEN && inf_shift ? computed_nans(bits, number_size, nan_carry) : 0xff;
                uint garbage = inf_shift ? known & known << 1 : 0;
                count(&tallies[0], nans, known & ~(garbage & computed), word, number_size);
                count(&tallies[1], infs, known << inf_shift & ~garbage, word, number_size);
                mark = nans | (infs | (nans & ~computed)) >> inf_shift;
            }
            if (flags & REMEMBER) marks[word] = mark;
        }
    }
}

#define EACH_BUFFER(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define PARAMETER(n) , global const uchar *buffer##n
#define CHOOSE(n) if (task->buffer == n) data = buffer##n;

// The second dimension counts tasks.
#ifndef CONTIGUOUS
__attribute__((reqd_work_group_size(GROUP, 1, 1)))
#endif
kernel void gputap_probe(global Task *tasks, uint first_task, global uchar *marks EACH_BUFFER(PARAMETER)) {
    global Task *task = tasks + first_task + get_global_id(1);
    global const uchar *data = 0;
    EACH_BUFFER(CHOOSE)
    data += task->start;

    if (task->flags & SCAN) {
        Tally tallies[2] = {{0, 0, UINT_MAX}, {0, 0, UINT_MAX}};
        scan_blocks(data, task, marks + task->marks, tallies);
        for (int kind = 0; kind < 2; kind++) {
            if (tallies[kind].count) atomic_add(&task->tallies[kind].count, tallies[kind].count);
            if (tallies[kind].fresh) atomic_add(&task->tallies[kind].fresh, tallies[kind].fresh);
            if (tallies[kind].fresh) atomic_min(&task->tallies[kind].first, tallies[kind].first);
        }
    }

    uint4 sum = task->flags & HASH ? hash_blocks(data, task->bytes, task->start / 16) : (uint4)0;
#ifndef CONTIGUOUS
    local uint4 sums[GROUP];
    uint item = get_local_id(0);
    sums[item] = sum;
    for (uint others = GROUP / 2; others > 0; others /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < others) sums[item] += sums[item + others];
    }
    sum = item == 0 ? sums[0] : (uint4)0;
#endif
    if (sum.x | sum.y | sum.z | sum.w) {
        atomic_add(&task->sum[0], sum.x), atomic_add(&task->sum[1], sum.y);
        atomic_add(&task->sum[2], sum.z), atomic_add(&task->sum[3], sum.w);
    }
}
