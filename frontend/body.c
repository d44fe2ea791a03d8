/* Putting a graph or a function in order.
 *
 * Two walks go depth first, on a stack of their own, from a node to the nodes that it uses. The first starts at the
 * outputs and marks what is needed. The second starts at each needed node in the file's order, so a sorted graph
 * keeps its order. A node also uses whatever its subgraphs capture. */
#include "frontend/model.h"
#include "support/diagnostics.h"

/* Fields that older schemas lack. */
enum { NODE_OVERLOAD = 8, FUNCTION_DEFAULTS = 11, FUNCTION_OVERLOAD = 13 };

typedef enum Mark { UNSEEN, NEEDED, OPEN, PLACED } Mark;

typedef struct Vertex {
    const Onnx__NodeProto *node;
    LIST(struct Vertex *) sources;
    int next_source;
    Mark mark;
} Vertex;

typedef struct Sorter {
    Model *model;
    Body *body;
    Map producers; /* name to Vertex */
    Map given;     /* the names of inputs, initializers, and captures so far */
    LIST(Vertex *) stack;
} Sorter;

const char *node_name(const Onnx__NodeProto *node) {
    const char *name = or_empty(node->name);
    for (size_t i = 0; !*name && i < node->n_output; i++)
        name = node->output[i];
    return name;
}

const char *domain_name(const char *domain) { return !domain || same_string(domain, "ai.onnx") ? "" : domain; }

const char *operator_name(const Onnx__NodeProto *node) {
    const char *domain = domain_name(node->domain);
    return *domain ? format("%s.%s", domain, or_empty(node->op_type)) : or_empty(node->op_type);
}

static const char *node_text(const Onnx__NodeProto *node) {
    return origin_text(&(Origin){node_name(node), operator_name(node)});
}

/* `user` is NULL for an output of the body. */
static void need(Sorter *sorter, Vertex *user, const char *name) {
    if (!*name)
        return;
    Vertex *source = map_get_string(&sorter->producers, name);
    if (!source) {
        if (!map_get_string(&sorter->given, name)) {
            map_put_string(&sorter->given, name, name);
            PUSH(sorter->body->captures, name);
        }
        return;
    }
    if (user)
        PUSH(user->sources, source);
    if (source->mark == UNSEEN) {
        source->mark = NEEDED;
        PUSH(sorter->stack, source);
    }
}

static void mark_needed(Sorter *sorter) {
    FOR_EACH(name, sorter->body->outputs)
        need(sorter, NULL, name);
    while (sorter->stack.count) {
        Vertex *vertex = sorter->stack.items[--sorter->stack.count];
        const Onnx__NodeProto *node = vertex->node;
        for (size_t i = 0; i < node->n_input; i++)
            need(sorter, vertex, node->input[i]);
        for (size_t i = 0; i < node->n_attribute; i++) {
            if (!node->attribute[i]->g)
                continue;
            const Body *inner = graph_body(sorter->model, node->attribute[i]->g);
            FOR_EACH(name, inner->captures)
                need(sorter, vertex, name);
        }
    }
}

static void place(Sorter *sorter, Vertex *start) {
    PUSH(sorter->stack, start);
    while (sorter->stack.count) {
        Vertex *vertex = LAST(sorter->stack);
        vertex->mark = OPEN;
        if (vertex->next_source == vertex->sources.count) {
            vertex->mark = PLACED;
            PUSH(sorter->body->nodes, vertex->node);
            sorter->stack.count--;
            continue;
        }
        Vertex *source = vertex->sources.items[vertex->next_source++];
        if (source->mark == OPEN)
            fail("the graph has a cycle: %s depends on its own output", node_text(source->node));
        if (source->mark == NEEDED)
            PUSH(sorter->stack, source);
    }
}

static void sort_nodes(Sorter *sorter, Onnx__NodeProto **nodes, size_t count) {
    FOR_EACH(name, sorter->body->inputs)
        map_put_string(&sorter->given, name, name);
    Vertex *vertices = NEW_ARRAY(Vertex, count);
    for (size_t i = 0; i < count; i++) {
        vertices[i].node = nodes[i];
        for (size_t j = 0; j < nodes[i]->n_output; j++) {
            const char *name = nodes[i]->output[j];
            if (*name && (map_get_string(&sorter->producers, name) || map_get_string(&sorter->given, name)))
                fail("%s: its output '%s' is defined twice", node_text(nodes[i]), printable(name));
            map_put_string(&sorter->producers, name, &vertices[i]);
        }
    }
    mark_needed(sorter);
    for (size_t i = 0; i < count; i++)
        if (vertices[i].mark == NEEDED)
            place(sorter, &vertices[i]);
}

static Body *sort_graph(Model *model, const Onnx__GraphProto *graph, Strings outputs) {
    Body *body = NEW(Body);
    Sorter sorter = {model, body};
    body->graph = graph;
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const char *name = or_empty(graph->initializer[i]->name);
        map_put_string(&body->initializers, name, graph->initializer[i]);
        map_put_string(&sorter.given, name, name);
    }
    for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
        const Onnx__SparseTensorProto *sparse = graph->sparse_initializer[i];
        const char *name = or_empty(sparse->values ? sparse->values->name : NULL);
        map_put_string(&body->sparse_initializers, name, sparse);
        map_put_string(&sorter.given, name, name);
    }
    for (size_t i = 0; i < graph->n_input; i++)
        if (!map_get_string(&sorter.given, or_empty(graph->input[i]->name)))
            PUSH(body->inputs, or_empty(graph->input[i]->name));
    body->outputs = outputs;
    for (size_t i = 0; outputs.count == 0 && i < graph->n_output; i++)
        PUSH(body->outputs, or_empty(graph->output[i]->name));
    sort_nodes(&sorter, graph->node, graph->n_node);
    return body;
}

const Body *graph_body(Model *model, const Onnx__GraphProto *graph) {
    Body *body = map_get_pointer(&model->bodies, graph);
    if (!body) {
        body = sort_graph(model, graph, (Strings){0});
        map_put_pointer(&model->bodies, graph, body);
    }
    return body;
}

const Body *main_body(Model *model, Strings outputs) {
    const Onnx__GraphProto *graph = model->proto->graph;
    return outputs.count ? sort_graph(model, graph, outputs) : graph_body(model, graph);
}

static const char *function_key(const char *domain, const char *name, const char *overload) {
    return format("%s\n%s\n%s", domain_name(domain), or_empty(name), overload);
}

void index_functions(Model *model) {
    for (size_t i = 0; i < model->proto->n_functions; i++) {
        const Onnx__FunctionProto *function = model->proto->functions[i];
        const char *overload = string_field(&function->base, FUNCTION_OVERLOAD);
        map_put_string(&model->functions, function_key(function->domain, function->name, overload), function);
    }
}

const Body *called_function(Model *model, const Onnx__NodeProto *node) {
    if (model->functions.count == 0)
        return NULL;
    const char *key = function_key(node->domain, node->op_type, string_field(&node->base, NODE_OVERLOAD));
    const Onnx__FunctionProto *function = map_get_string(&model->functions, key);
    Body *body = function ? map_get_pointer(&model->bodies, function) : NULL;
    if (!function || body)
        return body;
    body = NEW(Body);
    body->function = function;
    body->inputs = (Strings){(const char **)function->input, (int)function->n_input};
    body->outputs = (Strings){(const char **)function->output, (int)function->n_output};
    body->defaults = message_fields(model, &function->base, FUNCTION_DEFAULTS, &onnx__attribute_proto__descriptor);
    sort_nodes(&(Sorter){model, body}, function->node, function->n_node);
    map_put_pointer(&model->bodies, function, body);
    return body;
}
