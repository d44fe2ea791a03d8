/* Building strings. */
#ifndef ENCC_SUPPORT_TEXT_H
#define ENCC_SUPPORT_TEXT_H

#include "support/list.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

/* A growing run of bytes that always has a NUL after it. A zeroed one is empty. */
typedef struct Text {
    char *bytes;
    size_t length, capacity;
    struct Arena *arena; /* where its memory comes from; NULL for the current one */
} Text;

void text_append(Text *text, const void *bytes, size_t count);
void text_print(Text *text, const char *pattern, ...) PRINTF_LIKE(2);
const char *text_string(const Text *text);

/* printf into a new string. */
char *format(const char *pattern, ...) PRINTF_LIKE(1);
char *format_list(const char *pattern, va_list arguments);
/* A copy in the lasting arena. */
const char *lasting_string(const char *string);

/* The parts between the separators: at least one. */
Strings split_text(const char *text, char separator);

bool same_string(const char *a, const char *b);
bool starts_with(const char *string, const char *prefix);
bool ends_with(const char *string, const char *suffix);

/* The offset, or the nearest one before it that does not split a UTF-8 character. */
size_t character_start(const char *string, size_t offset);
/* At most that many bytes of a string, in whole characters. */
char *shortened(const char *string, size_t most);

/* A name from a model, with control characters escaped so that a terminal shows them. NULL gives "". */
const char *printable(const char *name);

#endif
