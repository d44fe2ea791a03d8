/* A WAV file is a list of chunks, of which "fmt " describes the samples and "data" holds them. */
#include "wav.h"

#include <string.h>

enum { FORMAT_INTEGER = 1, FORMAT_FLOAT = 3, FORMAT_EXTENSIBLE = 0xfffe, FORMAT_BYTES = 40 };

static uint64_t little_endian(const unsigned char *bytes, uint32_t count) {
    uint64_t number = 0;
    while (count--)
        number = number << 8 | bytes[count];
    return number;
}

static const char *take_format(Wav *wav, const unsigned char *chunk) {
    uint64_t format = little_endian(chunk, 2);
    if (format == FORMAT_EXTENSIBLE)
        format = little_endian(chunk + 24, 2);
    wav->channels = (uint32_t)little_endian(chunk + 2, 2);
    wav->rate = (uint32_t)little_endian(chunk + 4, 4);
    wav->sample_bytes = ((uint32_t)little_endian(chunk + 14, 2) + 7) / 8;
    wav->is_float = format == FORMAT_FLOAT;
    if (!wav->channels || !wav->rate)
        return "its format has no channels or no sample rate";
    bool known = wav->is_float ? wav->sample_bytes == 4 || wav->sample_bytes == 8
                               : format == FORMAT_INTEGER && wav->sample_bytes >= 1 && wav->sample_bytes <= 4;
    return known ? NULL : "expected uncompressed samples: integers of 8 to 32 bits, or floats";
}

const char *wav_open(Wav *wav, FILE *file) {
    *wav = (Wav){.file = file};
    unsigned char header[12];
    if (fread(header, 12, 1, file) != 1 || memcmp(header, "RIFF", 4) != 0 || memcmp(header + 8, "WAVE", 4) != 0)
        return "it is not a WAV file";
    while (fread(header, 8, 1, file) == 1) {
        uint64_t size = little_endian(header + 4, 4);
        if (memcmp(header, "data", 4) == 0) {
            /* A recorder that writes to a pipe cannot know the size. */
            wav->bytes_left = size == UINT32_MAX ? UINT64_MAX : size;
            return wav->channels ? NULL : "its samples come before their format";
        }
        unsigned char chunk[FORMAT_BYTES] = {0};
        int byte;
        for (uint64_t i = 0; i < size + size % 2 && (byte = getc(file)) != EOF; i++)
            if (i < sizeof chunk)
                chunk[i] = (unsigned char)byte;
        const char *problem = memcmp(header, "fmt ", 4) == 0 ? take_format(wav, chunk) : NULL;
        if (problem)
            return problem;
    }
    return "it ends before its samples";
}

static float decode(const Wav *wav, const unsigned char *bytes) {
    union {
        uint64_t bits;
        float single;
        double wide;
    } sample = {little_endian(bytes, wav->sample_bytes)};
    if (wav->is_float)
        return wav->sample_bytes == 4 ? sample.single : (float)sample.wide;
    if (wav->sample_bytes == 1) /* the only unsigned width */
        return (float)(bytes[0] - 128) / 128;
    return (float)(int32_t)(sample.bits << (32 - 8 * wav->sample_bytes)) / 0x1p31f;
}

/* The mean of the channels. */
static bool read_frame(Wav *wav, float *frame) {
    *frame = 0;
    for (uint32_t channel = 0; channel < wav->channels; channel++) {
        unsigned char bytes[8];
        if (wav->bytes_left < wav->sample_bytes || fread(bytes, wav->sample_bytes, 1, wav->file) != 1)
            return false;
        wav->bytes_left -= wav->sample_bytes;
        *frame += decode(wav, bytes) / (float)wav->channels;
    }
    return true;
}

/* A sample is the mean of the frames that it overlaps: crude, but enough to find speech. In the unit of time used
 * here, a frame lasts `rate` and a sample `wav->rate`. */
size_t wav_read(Wav *wav, uint32_t rate, float *samples, size_t count) {
    for (size_t i = 0; i < count; i++) {
        samples[i] = 0;
        for (uint32_t needed = wav->rate; needed;) {
            if (!wav->held_left) {
                if (!read_frame(wav, &wav->held))
                    return i;
                wav->held_left = rate;
            }
            uint32_t overlap = needed < wav->held_left ? needed : wav->held_left;
            samples[i] += wav->held * ((float)overlap / (float)wav->rate);
            needed -= overlap;
            wav->held_left -= overlap;
        }
    }
    return count;
}
