// Graphs. An executable graph is a clone whose nodes remember their originals.
#include "state.h"

#define WITH(kind, handle)                                                                                             \
    LOCKED;                                                                                                            \
    REQUIRE(is(kind, handle), INVALID_VALUE)
#define EACH(node, graph) for (CUgraphNode node = (graph)->first; node; node = node->next)

// A graph owns one at most. Its clones and their launches each hold a reference.
struct UserObject {
    _Atomic unsigned references;
    HostParams destructor;
};

static CUuserObject retain(CUuserObject object) {
    if (object) object->references++;
    return object;
}

static void release(void *owned) {
    CUuserObject object = owned;
    if (object && --object->references == 0) object->destructor.function(object->destructor.data);
}

CUresult cuUserObjectCreate(CUuserObject *object, void *data, CUhostFn destroy, unsigned references, unsigned flags) {
    *(*object = malloc(sizeof **object)) = (struct UserObject){references, {destroy, data}};
    return CUDA_SUCCESS;
}

// It always takes over the caller's reference.
CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags) {
    WITH(GRAPH, graph);
    graph->owned = object;
    return CUDA_SUCCESS;
}

static void add_edge(CUgraphNode from, CUgraphNode to) {
    for (size_t at = 0; at < to->after.count; at++)
        if (to->after.nodes[at] == from) return;
    to->after.nodes[to->after.count++] = from;
}

CUgraphNode add_node(CUgraph graph, Work work, const CUgraphNode *after, size_t count) {
    CUgraphNode node = create(NODE, sizeof *node);
    node->work = work;
    for (size_t at = 0; at < count; at++) add_edge(after[at], node);
    *(graph->first ? &graph->last->next : &graph->first) = node;
    return graph->last = node;
}

static CUgraphNode counterpart(CUgraph clone, CUgraphNode original) {
    EACH(node, clone)
        if (node->original == original) return node;
    return NULL;
}

static CUgraph clone_as(Kind kind, CUgraph graph) {
    CUgraph clone = create(kind, sizeof *clone);
    clone->owned = retain(graph->owned);
    EACH(node, graph) add_node(clone, node->work, node->after.nodes, node->after.count)->original = node;
    EACH(node, clone) {
        for (size_t at = 0; at < node->after.count; at++)
            node->after.nodes[at] = counterpart(clone, node->after.nodes[at]);
        if (node->work.type == NODE_GRAPH) node->work.child = clone_as(GRAPH, node->work.child);
    }
    return clone;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    LOCKED;
    *graph = create(GRAPH, sizeof **graph);
    return 0;
}
CUresult cuGraphExecDestroy(CUgraphExec exec) {
    WITH(EXEC, exec);
    release(exec->owned);
    return destroy(EXEC, exec);
}

CUresult cuGraphDestroy(CUgraph graph) {
    WITH(GRAPH, graph);
    EACH(node, graph) node->kind = DESTROYED;
    release(graph->owned);
    return destroy(GRAPH, graph);
}

CUresult cuGraphClone(CUgraph *clone, CUgraph graph) {
    WITH(GRAPH, graph);
    EACH(node, graph) REQUIRE(node->work.type != NODE_ALLOC && node->work.type != NODE_FREE, NOT_SUPPORTED);
    *clone = clone_as(GRAPH, graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeFindInClone(CUgraphNode *found, CUgraphNode original, CUgraph clone) {
    WITH(GRAPH, clone);
    return (*found = counterpart(clone, original)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

#define ADD(...)                                                                                                       \
    *node = add_node(graph, __VA_ARGS__, after, count);                                                                \
    return CUDA_SUCCESS

CUresult cuGraphAddKernelNode_v2(AFTER, const KernelNodeParams *params) {
    WITH(GRAPH, graph);
    Work work;
    TRY(kernel_work(&work, params));
    ADD(work);
}

CUresult cuGraphAddMemcpyNode(AFTER, const Copy3D *copy, CUcontext c) {
    WITH(GRAPH, graph);
    ADD((Work){NODE_MEMCPY, .copy = *copy});
}
CUresult cuGraphAddMemsetNode(AFTER, const MemsetParams *fill, CUcontext c) {
    WITH(GRAPH, graph);
    ADD((Work){NODE_MEMSET, .fill = *fill});
}
CUresult cuGraphAddHostNode(AFTER, const HostParams *host) {
    WITH(GRAPH, graph);
    ADD((Work){NODE_HOST, .host = *host});
}
CUresult cuGraphAddChildGraphNode(AFTER, CUgraph child) {
    WITH(GRAPH, graph);
    ADD((Work){NODE_GRAPH, .child = clone_as(GRAPH, child)});
}
CUresult cuGraphAddEmptyNode(AFTER) {
    WITH(GRAPH, graph);
    ADD((Work){NODE_EMPTY});
}

// No kernel can set a condition here, so its handle is just its default value.
CUresult cuGraphConditionalHandleCreate(uint64_t *handle, CUgraph graph, CUcontext c, unsigned value, unsigned flags) {
    *handle = value;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddNode(AFTER, NodeParams *params) {
    WITH(GRAPH, graph);
    ConditionalParams *given = &params->conditional;
    REQUIRE(params->type == NODE_CONDITIONAL && given->type == CONDITION_IF && given->count == 2, NOT_SUPPORTED);
    Work work = {NODE_CONDITIONAL, .condition.holds = given->handle};
    for (int at = 0; at < 2; at++) work.condition.bodies[at] = create(GRAPH, sizeof(struct Graph));
    given->bodies = (*node = add_node(graph, work, after, count))->work.condition.bodies;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count) {
    WITH(GRAPH, graph);
    for (size_t at = 0; at < count; at++) add_edge(from[at], to[at]);
    return CUDA_SUCCESS;
}

// Lists answer with their length when given no array, and else with how much of the array they filled.
static void list(CUgraphNode *array, size_t room, size_t *count, CUgraphNode node) {
    if (array && *count < room) array[*count] = node;
    if (!array || *count < room) ++*count;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    WITH(GRAPH, graph);
    size_t listed = 0;
    EACH(node, graph) list(nodes, *count, &listed, node);
    *count = listed;
    return CUDA_SUCCESS;
}

CUresult cuGraphGetEdges_v2(CUgraph graph, CUgraphNode *from, CUgraphNode *to, uint64_t *data, size_t *count) {
    WITH(GRAPH, graph);
    size_t sources = 0, targets = 0;
    EACH(node, graph)
        for (size_t at = 0; at < node->after.count; at++) {
            list(from, *count, &sources, node->after.nodes[at]);
            list(to, *count, &targets, node);
        }
    if (data) memset(data, 0, sources * sizeof *data);
    *count = sources;
    return CUDA_SUCCESS;
}

CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count) {
    return cuGraphGetEdges_v2(graph, from, to, NULL, count);
}

CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode *nodes, size_t *count) {
    WITH(NODE, node);
    size_t listed = 0;
    for (size_t at = 0; at < node->after.count; at++) list(nodes, *count, &listed, node->after.nodes[at]);
    *count = listed;
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, int *type) {
    WITH(NODE, node);
    *type = node->work.type;
    return 0;
}

#define OF_TYPE(expected)                                                                                              \
    WITH(NODE, node);                                                                                                  \
    REQUIRE(node->work.type == expected, INVALID_VALUE)

CUresult cuGraphKernelNodeGetParams_v2(CUgraphNode node, KernelNodeParams *to) {
    OF_TYPE(NODE_KERNEL);
    *to = node->work.kernel;
    return 0;
}
CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, Copy3D *to) {
    OF_TYPE(NODE_MEMCPY);
    *to = node->work.copy;
    return 0;
}
CUresult cuGraphMemsetNodeGetParams(CUgraphNode node, MemsetParams *to) {
    OF_TYPE(NODE_MEMSET);
    *to = node->work.fill;
    return 0;
}
CUresult cuGraphHostNodeGetParams(CUgraphNode node, HostParams *to) {
    OF_TYPE(NODE_HOST);
    *to = node->work.host;
    return 0;
}
CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *to) {
    OF_TYPE(NODE_GRAPH);
    *to = node->work.child;
    return 0;
}
CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, AllocationParams *to) {
    OF_TYPE(NODE_ALLOC);
    *to = (AllocationParams){{1, 0, {1, 0}}, NULL, 0, node->work.memory.size, node->work.memory.address};
    return 0;
}
CUresult cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr *to) {
    OF_TYPE(NODE_FREE);
    *to = node->work.memory.address;
    return 0;
}
CUresult cuGraphMemcpyNodeSetParams(CUgraphNode node, const Copy3D *from) {
    OF_TYPE(NODE_MEMCPY);
    node->work.copy = *from;
    return 0;
}
CUresult cuGraphMemsetNodeSetParams(CUgraphNode node, const MemsetParams *from) {
    OF_TYPE(NODE_MEMSET);
    node->work.fill = *from;
    return 0;
}

CUresult cuGraphKernelNodeSetParams_v2(CUgraphNode node, const KernelNodeParams *params) {
    OF_TYPE(NODE_KERNEL);
    return kernel_work(&node->work, params);
}

CUresult cuGraphKernelNodeGetAttribute(CUgraphNode node, int attribute, void *value) {
    OF_TYPE(NODE_KERNEL);
    memset(value, 0, sizeof((LaunchAttribute){0}.value));
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, uint64_t flags) {
    WITH(GRAPH, graph);
    *exec = clone_as(EXEC, graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithParams(CUgraphExec *exec, CUgraph graph, InstantiateParams *params) {
    params->result = 0;
    return cuGraphInstantiateWithFlags(exec, graph, params->flags);
}

// Nodes pair up in order of creation, and keep the originals that they were instantiated from.
CUresult cuGraphExecUpdate_v2(CUgraphExec exec, CUgraph graph, UpdateResult *result) {
    WITH(EXEC, exec);
    REQUIRE(is(GRAPH, graph), INVALID_VALUE);
    CUgraphNode old = exec->first, new = graph->first;
    while (old && new && old->work.type == new->work.type && old->after.count == new->after.count)
        old = old->next, new = new->next;
    *result = (UpdateResult){old || new ? 2 : 0, new};
    REQUIRE(!old && !new, GRAPH_EXEC_UPDATE_FAILURE);
    for (old = exec->first, new = clone_as(EXEC, graph)->first; old; old = old->next, new = new->next)
        old->work = new->work;
    return CUDA_SUCCESS;
}

static CUgraphNode in_exec(CUgraphExec exec, CUgraphNode node) {
    LOCKED;
    return is(EXEC, exec) ? counterpart(exec, node) : NULL;
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec exec, CUgraphNode node, const KernelNodeParams *params) {
    return cuGraphKernelNodeSetParams_v2(in_exec(exec, node), params);
}

CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec exec, CUgraphNode node, const Copy3D *params, CUcontext context) {
    return cuGraphMemcpyNodeSetParams(in_exec(exec, node), params);
}

CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec exec, CUgraphNode node, const MemsetParams *params,
                                        CUcontext context) {
    return cuGraphMemsetNodeSetParams(in_exec(exec, node), params);
}

CUresult cuGraphNodeSetEnabled(CUgraphExec exec, CUgraphNode node, unsigned enabled) {
    REQUIRE(node = in_exec(exec, node), INVALID_VALUE);
    node->disabled = !enabled;
    return CUDA_SUCCESS;
}

static CUresult submit_graph(CUgraph graph, CUstream stream);

static CUresult submit_node(CUgraphNode node, CUstream stream) {
    if (node->submitted) return CUDA_SUCCESS;
    node->submitted = true;
    for (size_t at = 0; at < node->after.count; at++) TRY(submit_node(node->after.nodes[at], stream));
    if (node->disabled) return CUDA_SUCCESS;
    Work work = node->work;
    if (work.type == NODE_KERNEL) TRY(kernel_work(&work, &node->work.kernel));
    if (work.type == NODE_CONDITIONAL) return submit_graph(work.condition.bodies[!work.condition.holds], stream);
    return work.type == NODE_GRAPH ? submit_graph(work.child, stream) : submit(stream, work);
}

static bool has_edge(CUgraph graph, CUgraphNode node) {
    EACH(other, graph)
        for (size_t at = 0; at < other->after.count; at++)
            if (other == node || other->after.nodes[at] == node) return true;
    return false;
}

static CUresult order_streams(CUstream first, CUstream then) {
    CUevent event;
    TRY(cuEventCreate(&event, EVENT_NO_TIMING));
    TRY(cuEventRecord(event, first));
    return cuStreamWaitEvent(then, event, 0);
}

static CUresult submit_graph(CUgraph graph, CUstream stream) {
    EACH(node, graph) node->submitted = false;
    EACH(node, graph) TRY(submit_node(node, stream));
    return CUDA_SUCCESS;
}

// A graph's last kernel runs beside the rest if it has no edge, as any two branches may on a device.
static CUgraphNode lone_kernel(CUgraphExec exec) {
    LOCKED;
    if (!is(EXEC, exec)) return NULL;
    EACH(node, exec)
        if (!node->next && node != exec->first && node->work.type == NODE_KERNEL && !has_edge(exec, node)) return node;
    return NULL;
}

static CUresult launch_graph(CUgraphExec exec, CUstream stream, CUgraphNode lone, CUstream beside) {
    IN_CONTEXT;
    REQUIRE(is(EXEC, exec), INVALID_VALUE);
    TRY(find_stream(&stream));
    TRY(never_during_capture(stream));
    EACH(node, exec) node->submitted = false;
    EACH(node, exec) TRY(submit_node(node, node == lone ? beside : stream));
    return exec->owned ? submit(stream, (Work){NODE_HOST, .host = {release, retain(exec->owned)}}) : CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream) {
    CUgraphNode lone = lone_kernel(exec);
    if (!lone) return launch_graph(exec, stream, NULL, NULL);
    CUstream beside;
    TRY(cuStreamCreate(&beside, STREAM_NON_BLOCKING));
    TRY(order_streams(stream, beside));
    TRY(launch_graph(exec, stream, lone, beside));
    TRY(order_streams(beside, stream));
    return cuStreamDestroy_v2(beside);
}
