/* The protobuf wire format. protobuf-c does the unpacking, but it recurses without a bound and does not say why it
 * gave up, so the bytes are walked once before it sees them. */
#include "frontend/model.h"
#include "support/diagnostics.h"

#include <string.h>
#include <sys/mman.h>

enum {
    MAX_MESSAGE_DEPTH = 3 * MAX_NESTING + 16, /* a subgraph is an attribute of a node of a graph */
    LARGE_BYTES = 4096,
    HUGE_BYTES = 1 << 22,
};

typedef struct Cursor {
    const uint8_t *at, *end;
    bool outermost; /* its end is the file's */
} Cursor;

static _Noreturn void fail_damaged(void) { fail("this is not an ONNX model, or it is damaged"); }

static const uint8_t *take(Cursor *cursor, uint64_t count) {
    uint64_t left = (uint64_t)(cursor->end - cursor->at);
    if (count > left && cursor->outermost)
        fail("the file is truncated, or is not an ONNX model: at least %llu more bytes should follow. "
             "Copy or download it again",
             (unsigned long long)(count - left));
    if (count > left)
        fail_damaged();
    cursor->at += count;
    return cursor->at - count;
}

static uint64_t take_varint(Cursor *cursor) {
    uint64_t number = 0;
    for (int shift = 0; shift < 70; shift += 7) {
        uint8_t byte = *take(cursor, 1);
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    fail_damaged();
}

static void check_message(Cursor cursor, const ProtobufCMessageDescriptor *descriptor, int depth, int *nodes) {
    if (descriptor == &onnx__node_proto__descriptor && ++*nodes > MAX_NODE_COUNT)
        fail("the model has too many nodes: the limit is %d", MAX_NODE_COUNT);
    if (depth > MAX_MESSAGE_DEPTH)
        fail("the model nests too deeply: the limit is %d levels of subgraph", MAX_NESTING);
    while (cursor.at < cursor.end) {
        uint64_t tag = take_varint(&cursor);
        if (tag >> 3 == 0 || tag > UINT32_MAX)
            fail_damaged();
        switch (tag & 7) {
        case PROTOBUF_C_WIRE_TYPE_VARINT: take_varint(&cursor); break;
        case PROTOBUF_C_WIRE_TYPE_64BIT: take(&cursor, 8); break;
        case PROTOBUF_C_WIRE_TYPE_32BIT: take(&cursor, 4); break;
        case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED: {
            uint64_t length = take_varint(&cursor);
            const uint8_t *start = take(&cursor, length);
            const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(descriptor, tag >> 3);
            if (field && field->type == PROTOBUF_C_TYPE_MESSAGE)
                check_message((Cursor){start, cursor.at, false}, field->descriptor, depth + 1, nodes);
            break;
        }
        default: fail_damaged();
        }
    }
}

static void *allocate_part(void *context, size_t bytes) {
    Model *model = context;
    /* Let go of the pages that have been copied, so that the file and its copy are never both resident. */
    if (bytes >= HUGE_BYTES && model->source.size)
        madvise((void *)model->source.data, model->source.size, MADV_DONTNEED);
    return arena_allocate(bytes >= LARGE_BYTES ? &model->weights : &lasting_arena, bytes);
}

static void keep_part(void *context, void *part) { (void)context, (void)part; }

void *message_unpack(Model *model, const ProtobufCMessageDescriptor *descriptor, Bytes bytes) {
    const uint8_t *start = bytes.data;
    check_message((Cursor){start, start + bytes.size, true}, descriptor, 0, &(int){0});
    if (bytes.size > INT32_MAX)
        fail("the file is over protobuf's limit of 2 GiB. Save the model with its weights as external data");
    ProtobufCAllocator allocator = {allocate_part, keep_part, model};
    void *message = protobuf_c_message_unpack(descriptor, &allocator, bytes.size, start);
    if (!message)
        fail_damaged();
    return message;
}

/* Whether an unknown field is a length-prefixed one of this number, and if so what follows the prefix. */
static bool unknown_payload(const ProtobufCMessageUnknownField *field, unsigned number, Bytes *payload) {
    if (field->tag != number || field->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        return false;
    Cursor cursor = {field->data, field->data + field->len, false};
    payload->size = take_varint(&cursor);
    payload->data = take(&cursor, payload->size);
    return true;
}

const char *string_field(const ProtobufCMessage *message, unsigned number) {
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(message->descriptor, number);
    if (field)
        return or_empty(*(char *const *)((const char *)message + field->offset));
    Bytes payload;
    for (unsigned i = 0; i < message->n_unknown_fields; i++)
        if (unknown_payload(&message->unknown_fields[i], number, &payload))
            return format("%.*s", (int)payload.size, (const char *)payload.data);
    return "";
}

Messages message_fields(Model *model, const ProtobufCMessage *message, unsigned number,
                        const ProtobufCMessageDescriptor *descriptor) {
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(message->descriptor, number);
    const char *base = (const char *)message;
    if (field)
        return (Messages){*(void **const *)(base + field->offset),
                          (int)*(const size_t *)(base + field->quantifier_offset)};
    Messages messages = {0};
    Bytes payload;
    for (unsigned i = 0; i < message->n_unknown_fields; i++)
        if (unknown_payload(&message->unknown_fields[i], number, &payload))
            PUSH(messages, message_unpack(model, descriptor, payload));
    return messages;
}
