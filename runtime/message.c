#include "runtime/message.h"

#include "runtime/program.h"

enum { LONGEST_NAME = 64 }; /* so that what was expected and what came always fit */

typedef struct Writer {
    char *next, *end;
} Writer;

static void put(Writer *writer, char byte) {
    if (writer->next < writer->end)
        *writer->next++ = byte;
}

static void put_number(Writer *writer, int64_t number) {
    char digits[20];
    int count = 0;
    for (uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number; rest || !count; rest /= 10)
        digits[count++] = (char)('0' + rest % 10);
    if (number < 0)
        put(writer, '-');
    while (count)
        put(writer, digits[--count]);
}

static void put_name(Writer *writer, const char *name) {
    int i = 0;
    for (; name[i] && (i < LONGEST_NAME || (name[i] & 0xC0) == 0x80); i++)
        put(writer, name[i]);
    for (int dots = 0; name[i] && dots < 3; dots++)
        put(writer, '.');
}

encc_status encc_report(encc_error *error, encc_status status, const char *pattern, const char *const *names,
                        const int64_t *numbers) {
    if (!error)
        return status;
    Writer writer = {error->message, error->message + sizeof error->message - 1};
    for (; *pattern; pattern++) {
        if ((unsigned char)*pattern <= FRAME_SHOWN)
            put_number(&writer, numbers[*pattern - 1]);
        else if (*pattern == '%' && names)
            put_name(&writer, *names++);
        else
            put(&writer, *pattern);
    }
    *writer.next = '\0';
    return status;
}
