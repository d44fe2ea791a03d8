#include "support/text.h"

#include "support/arena.h"

#include <stdio.h>
#include <string.h>

static void reserve(Text *text, size_t more) {
    if (text->length + more < text->capacity)
        return;
    text->capacity = 2 * text->length + more + 1;
    char *larger = arena_allocate(text->arena, text->capacity);
    if (text->length)
        memcpy(larger, text->bytes, text->length);
    text->bytes = larger;
}

void text_append(Text *text, const void *bytes, size_t count) {
    reserve(text, count);
    if (count)
        memcpy(text->bytes + text->length, bytes, count);
    text->length += count;
    text->bytes[text->length] = '\0';
}

static void print_list(Text *text, const char *pattern, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t count = (size_t)vsnprintf(NULL, 0, pattern, again);
    va_end(again);
    reserve(text, count);
    text->length += (size_t)vsnprintf(text->bytes + text->length, count + 1, pattern, arguments);
}

void text_print(Text *text, const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    print_list(text, pattern, arguments);
    va_end(arguments);
}

const char *text_string(const Text *text) { return text->bytes ? text->bytes : ""; }

char *format_list(const char *pattern, va_list arguments) {
    Text text = {0};
    print_list(&text, pattern, arguments);
    return text.bytes;
}

char *format(const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    char *string = format_list(pattern, arguments);
    va_end(arguments);
    return string;
}

const char *lasting_string(const char *string) { return arena_duplicate(&lasting_arena, string, strlen(string) + 1); }

bool same_string(const char *a, const char *b) { return strcmp(a, b) == 0; }

bool starts_with(const char *string, const char *prefix) { return strncmp(string, prefix, strlen(prefix)) == 0; }

bool ends_with(const char *string, const char *suffix) {
    size_t length = strlen(string), tail = strlen(suffix);
    return length >= tail && same_string(string + length - tail, suffix);
}

size_t character_start(const char *string, size_t offset) {
    for (int steps = 0; steps < 3 && offset && (string[offset] & 0xC0) == 0x80; steps++)
        offset--;
    return offset;
}

char *shortened(const char *string, size_t most) {
    return format("%.*s", (int)character_start(string, strnlen(string, most)), string);
}

const char *printable(const char *name) {
    Text text = {0};
    for (const char *at = name ? name : ""; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            text_print(&text, "\\x%02x", *at);
        else
            text_append(&text, at, 1);
    return text_string(&text);
}

Strings split_text(const char *text, char separator) {
    Strings parts = {0};
    for (;;) {
        const char *end = strchrnul(text, separator);
        PUSH(parts, format("%.*s", (int)(end - text), text));
        if (!*end)
            return parts;
        text = end + 1;
    }
}
