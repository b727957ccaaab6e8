// Stream capture, and the calls that break it.
#include "state.h"

static __thread int thread_mode = CAPTURE_GLOBAL;

static CUresult break_captures(bool (*forbids)(CUstream capturing, CUstream used), CUstream used, CUresult error) {
    CUresult result = CUDA_SUCCESS;
    for (CUstream stream = streams; stream; stream = stream->next)
        if (stream->capture && forbids(stream, used)) stream->capture->broken = true, result = error;
    return result;
}

static bool forbids_unsafe(CUstream capturing, CUstream unused) {
    Capture *capture = capturing->capture;
    if (thread_mode == CAPTURE_RELAXED || capture->mode == CAPTURE_RELAXED) return false;
    return pthread_equal(capture->thread, pthread_self()) ||
           (capture->mode == CAPTURE_GLOBAL && thread_mode == CAPTURE_GLOBAL);
}

static bool is_waited_for(CUstream capturing, CUstream used) { return !used || capturing == used; }

static bool is_ordered_with(CUstream capturing, CUstream used) {
    return used == capturing->context->legacy && !(capturing->flags & STREAM_NON_BLOCKING);
}

CUresult unsafe_during_capture(void) {
    return break_captures(forbids_unsafe, NULL, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}
CUresult never_during_capture(CUstream used) {
    return break_captures(is_waited_for, used, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}
CUresult implicit_during_capture(CUstream used) {
    return break_captures(is_ordered_with, used, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode) {
    IN_CONTEXT;
    TRY(find_stream(&stream));
    REQUIRE(stream != stream->context->legacy, STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(!stream->capture, ILLEGAL_STATE);
    stream->capture = malloc(sizeof(Capture));
    *stream->capture = (Capture){create(GRAPH, sizeof(struct Graph)), stream, pthread_self(), mode};
    stream->frontier.count = 0;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    IN_CONTEXT;
    TRY(find_stream(&stream));
    Capture *capture = stream->capture;
    REQUIRE(capture, ILLEGAL_STATE);
    REQUIRE(capture->origin == stream, STREAM_CAPTURE_UNMATCHED);
    REQUIRE(capture->mode == CAPTURE_RELAXED || pthread_equal(capture->thread, pthread_self()),
            STREAM_CAPTURE_WRONG_THREAD);
    for (CUstream joined = streams; joined; joined = joined->next)
        if (joined->capture == capture) joined->capture = NULL;
    capture->origin = NULL;
    *graph = capture->broken ? NULL : capture->graph;
    return capture->broken ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

// Asking about the legacy stream can fail, but breaks nothing.
CUresult cuStreamIsCapturing(CUstream stream, int *status) {
    IN_CONTEXT;
    TRY(find_stream(&stream));
    for (CUstream other = streams; other; other = other->next)
        REQUIRE(!other->capture || !is_ordered_with(other, stream), STREAM_CAPTURE_IMPLICIT);
    *status = stream->capture ? 1 + stream->capture->broken : 0;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(int *mode) {
    int previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
