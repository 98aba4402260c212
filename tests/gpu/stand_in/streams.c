/* Streams, events and graphs. Nothing runs until something waits. Then the work of all streams is
 * interleaved at random, as far as events allow, and a download runs only if it is waited for. */
#include "base/clock.h"
#include "base/random.h"
#include "tests/gpu/stand_in/state.h"

#include <stdlib.h>
#include <string.h>

/* A place in a stream's work. */
typedef struct {
    CUstream stream; /* NULL before an event's first record */
    int64_t position;
} Mark;

typedef struct Work {
    void (*run)(const void *data); /* NULL for a wait */
    Mark awaited;
    size_t bytes;
    struct Work *next;
    _Alignas(16) char data[];
} Work;

typedef struct {
    Work *first, *last;
} Queue;

/* Streams are kept after their end, since marks point to them. */
struct CUstream_st {
    Queue queue;
    int64_t queued, done;
    bool is_destroyed;
    CUgraph capture;
    CUstream next;
};

struct CUevent_st {
    Mark mark;
    bool is_timed;
    int64_t ns;
};

struct CUgraph_st {
    Queue queue;
};

struct CUgraphExec_st {
    Queue queue;
    bool is_uploaded;
};

static CUstream streams;
static _Thread_local CUstream captured_by_this_thread;
static int live_objects;
static bool is_hung;

/* The context owns every object, so that those whose destruction failed go with it. */
typedef struct Owned {
    struct Owned *next, **link;
} Owned;
static Owned *owned;

static void *make(size_t bytes) {
    Owned *header = calloc(1, sizeof *header + bytes);
    REQUIRE(header, "the host is out of memory");
    *header = (Owned){owned, &owned};
    if (owned)
        owned->link = &header->next;
    owned = header;
    return header + 1;
}

static void unmake(void *object) {
    Owned *header = (Owned *)object - 1;
    *header->link = header->next;
    if (header->next)
        header->next->link = header->link;
    free(header);
}

static void push(Queue *queue, const Work *like, const void *data) {
    Work *work = make(sizeof *work + like->bytes);
    *work = (Work){like->run, like->awaited, like->bytes, NULL};
    if (like->bytes)
        memcpy(work->data, data, like->bytes);
    if (queue->first)
        queue->last->next = work;
    else
        queue->first = work;
    queue->last = work;
}

static void pop(Queue *queue) {
    Work *work = queue->first;
    queue->first = work->next;
    unmake(work);
}

static void empty(Queue *queue) {
    while (queue->first)
        pop(queue);
}

static void check_stream(CUstream stream) {
    REQUIRE(stream && !stream->is_destroyed, "a stream is the default one, or was destroyed");
}

static void enqueue(CUstream stream, const Work *like, const void *data) {
    check_stream(stream);
    push(stream->capture ? &stream->capture->queue : &stream->queue, like, data);
    if (!stream->capture)
        stream->queued++;
}

void stand_in_enqueue(CUstream stream, void (*run)(const void *data), const void *data, size_t bytes) {
    enqueue(stream, &(Work){.run = run, .bytes = bytes}, data);
}

typedef struct {
    void *to;
    const void *from;
    size_t bytes;
} Copy;

static void run_copy(const void *data) {
    const Copy *copy = data;
    memcpy(copy->to, copy->from, copy->bytes);
}

void streams_enqueue_copy(CUstream stream, void *to, const void *from, size_t bytes) {
    stand_in_enqueue(stream, run_copy, &(Copy){to, from, bytes}, sizeof(Copy));
}

bool stand_in_is_capturing(CUstream stream) {
    check_stream(stream);
    return stream->capture != NULL;
}

void streams_forbid_during_capture(const char *call) {
    REQUIRE(!captured_by_this_thread, "%s during a capture", call);
}

static void drop(CUstream stream) {
    empty(&stream->queue);
    stream->done = stream->queued;
}

void streams_drop_all(void) {
    for (CUstream stream = streams; stream; stream = stream->next)
        drop(stream);
}

void streams_release_all(void) {
    for (Owned *next = NULL; owned; owned = next) {
        next = owned->next;
        free(owned);
    }
    streams = NULL;
    if (live_objects)
        stand_in_log("leaked", "objects");
    live_objects = 0;
}

static bool is_reached(Mark mark) {
    return !mark.stream || mark.stream->done >= mark.position;
}

static bool may_run(CUstream stream, CUstream awaited) {
    const Work *work = stream->queue.first;
    return work && is_reached(work->awaited) && (stream == awaited || work->run != run_copy || work->next);
}

void streams_hang(void) {
    is_hung = true;
}

void streams_block_if_hung(void) {
    if (is_hung)
        stand_in_block_forever();
}

/* Each of those that may run is as likely. */
static CUstream choose_stream(CUstream awaited) {
    static uint64_t seed;
    CUstream chosen = NULL;
    uint64_t ready = 0;
    for (CUstream stream = streams; stream; stream = stream->next) {
        if (!may_run(stream, awaited))
            continue;
        ready++;
        if (random_bits(&seed) % ready == 0)
            chosen = stream;
    }
    return chosen;
}

/* Returns false if a kernel hangs first. */
static bool run_until(Mark awaited) {
    memory_set_open(true);
    while (!is_hung && !is_reached(awaited)) {
        CUstream chosen = choose_stream(awaited.stream);
        REQUIRE(chosen, "streams wait for each other");
        if (chosen->queue.first->run)
            chosen->queue.first->run(chosen->queue.first->data);
        if (is_hung)
            break;
        pop(&chosen->queue);
        chosen->done++;
    }
    memory_set_open(false);
    return is_reached(awaited);
}

static void wait_until(Mark awaited) {
    if (!run_until(awaited))
        stand_in_block_forever();
}

static Mark end_of(CUstream stream) {
    return (Mark){stream, stream->queued};
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
    ENTER("cuStreamCreate", NEEDS_CONTEXT);
    REQUIRE(Flags == CU_STREAM_NON_BLOCKING, "a blocking stream would be disturbed by others' captures");
    *phStream = make(sizeof **phStream);
    (*phStream)->next = streams;
    streams = *phStream;
    live_objects++;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
    ENTER("cuStreamDestroy", NEEDS_CONTEXT);
    REQUIRE(!stand_in_is_capturing(hStream) && !hStream->queue.first,
            "a stream was destroyed with work in it");
    hStream->is_destroyed = true;
    live_objects--;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream) {
    __attribute__((cleanup(stand_in_leave))) const int failure =
        stand_in_enter("cuStreamSynchronize", NEEDS_CONTEXT);
    streams_forbid_during_capture("cuStreamSynchronize");
    check_stream(hStream);
    if (failure)
        drop(hStream);
    else
        wait_until(end_of(hStream));
    return failure;
}

/* Asking counts as waiting, since nothing would run otherwise. */
CUresult cuStreamQuery(CUstream hStream) {
    ENTER("cuStreamQuery", NEEDS_CONTEXT);
    streams_forbid_during_capture("cuStreamQuery");
    check_stream(hStream);
    return run_until(end_of(hStream)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
    ENTER("cuStreamWaitEvent", NEEDS_CONTEXT);
    REQUIRE(Flags == 0 && !stand_in_is_capturing(hStream), "this wait is not modelled");
    enqueue(hStream, &(Work){.awaited = hEvent->mark}, NULL);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
    ENTER("cuEventCreate", NEEDS_CONTEXT);
    *phEvent = make(sizeof **phEvent);
    (*phEvent)->is_timed = !(Flags & CU_EVENT_DISABLE_TIMING);
    live_objects++;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
    ENTER("cuEventDestroy", NEEDS_CONTEXT);
    unmake(hEvent);
    live_objects--;
    return CUDA_SUCCESS;
}

static void note_time(const void *event) {
    (*(const CUevent *)event)->ns = stand_in_clock_ns();
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    ENTER("cuEventRecord", NEEDS_CONTEXT);
    REQUIRE(!stand_in_is_capturing(hStream), "a record in a capture is not modelled");
    if (hEvent->is_timed)
        stand_in_enqueue(hStream, note_time, &hEvent, sizeof hEvent);
    hEvent->mark = end_of(hStream);
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent hEvent) {
    ENTER("cuEventSynchronize", NEEDS_CONTEXT);
    streams_forbid_during_capture("cuEventSynchronize");
    wait_until(hEvent->mark);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent) {
    ENTER("cuEventQuery", NEEDS_CONTEXT);
    streams_forbid_during_capture("cuEventQuery");
    return run_until(hEvent->mark) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
    ENTER("cuEventElapsedTime", NEEDS_CONTEXT);
    REQUIRE(hStart->ns && hEnd->ns && is_reached(hStart->mark) && is_reached(hEnd->mark),
            "an event has no time yet");
    *pMilliseconds = (float)(hEnd->ns - hStart->ns) / NS_PER_MS;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
    ENTER("cuStreamBeginCapture", NEEDS_CONTEXT);
    REQUIRE(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
            "a global capture would forbid other threads' calls");
    REQUIRE(!stand_in_is_capturing(hStream), "a capture was begun twice");
    hStream->capture = make(sizeof *hStream->capture);
    captured_by_this_thread = hStream;
    return CUDA_SUCCESS;
}

/* A capture ends even if the call fails. */
CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
    __attribute__((cleanup(stand_in_leave))) const int failure =
        stand_in_enter("cuStreamEndCapture", NEEDS_CONTEXT);
    REQUIRE(captured_by_this_thread == hStream, "this thread did not begin that capture");
    *phGraph = failure ? NULL : hStream->capture;
    if (!failure)
        live_objects++;
    hStream->capture = NULL;
    captured_by_this_thread = NULL;
    return failure;
}

static void remember_memory(const void *unused) {
    (void)unused;
    memory_remember();
}

static void spoil_changes(const void *unused) {
    (void)unused;
    memory_spoil_changes();
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags) {
    ENTER("cuGraphInstantiateWithFlags", NEEDS_CONTEXT);
    REQUIRE(flags == 0, "a graph's flags are not modelled");
    static long graphs_made;
    graphs_made++;
    bool spoils = graphs_made == stand_in_setting("garbage_graph", 0);

    *phGraphExec = make(sizeof **phGraphExec);
    Queue *queue = &(*phGraphExec)->queue;
    if (spoils)
        push(queue, &(Work){.run = remember_memory}, "");
    for (const Work *work = hGraph->queue.first; work; work = work->next)
        push(queue, work, work->data);
    if (spoils)
        push(queue, &(Work){.run = spoil_changes}, "");
    live_objects++;
    return CUDA_SUCCESS;
}

CUresult cuGraphUpload(CUgraphExec hGraphExec, CUstream hStream) {
    ENTER("cuGraphUpload", NEEDS_CONTEXT);
    check_stream(hStream);
    hGraphExec->is_uploaded = true;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    ENTER("cuGraphLaunch", NEEDS_CONTEXT);
    REQUIRE(hGraphExec->is_uploaded, "a graph's first launch would allocate");
    for (const Work *work = hGraphExec->queue.first; work; work = work->next)
        enqueue(hStream, work, work->data);
    return CUDA_SUCCESS;
}

static CUresult destroy_graph(void *graph, Queue *its_queue) {
    empty(its_queue);
    unmake(graph);
    live_objects--;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph) {
    ENTER("cuGraphDestroy", NEEDS_CONTEXT);
    return destroy_graph(hGraph, &hGraph->queue);
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
    ENTER("cuGraphExecDestroy", NEEDS_CONTEXT);
    return destroy_graph(hGraphExec, &hGraphExec->queue);
}
