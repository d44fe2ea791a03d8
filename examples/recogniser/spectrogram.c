/* OpenNMT-py loads samples on the scale of 32-bit integers and calls librosa's stft: a periodic Hamming window, centred
 * on every hop, with the signal reflected at its ends. It takes log(1 + magnitude), and brings the whole recording to a
 * mean of 0 and a deviation of 1. The scale matters, because of the 1 in the logarithm. */
#include "spectrogram.h"

#include "common.h"

#include <complex.h>
#include <math.h>

typedef double complex Complex;

typedef struct Fourier {
    int size;
    Complex *roots, *scratch;
} Fourier;

/* Cooley and Tukey's method for any size: `radix` interleaved transforms, for the smallest factor of `count`. */
static void transform(const Fourier *fourier, const double *signal, int count, Complex *spectrum) {
    int radix = 2, stride = fourier->size / count;
    while (count % radix)
        radix++;
    int part = count / radix;
    for (int r = 0; r < radix; r++) {
        if (part == 1)
            spectrum[r] = signal[r * stride];
        else
            transform(fourier, signal + r * stride, part, spectrum + r * part);
    }
    for (int k = 0; k < part; k++) {
        for (int r = 0; r < radix; r++)
            fourier->scratch[r] = spectrum[r * part + k];
        for (int bin = k; bin < count; bin += part) {
            Complex sum = fourier->scratch[0];
            for (int r = 1, turn = bin; r < radix; r++, turn += turn + bin < count ? bin : bin - count)
                sum += fourier->scratch[r] * fourier->roots[turn * stride];
            spectrum[bin] = sum;
        }
    }
}

static bool normalise(float *values, int64_t count) {
    double mean = 0, squares = 0;
    for (int64_t i = 0; i < count; i++)
        mean += values[i];
    mean /= (double)count;
    for (int64_t i = 0; i < count; i++)
        squares += (values[i] - mean) * (values[i] - mean);
    if (squares == 0)
        return false;
    double scale = sqrt((double)(count - 1) / squares);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)((values[i] - mean) * scale);
    return true;
}

Spectrogram spectrogram_of(const float *samples, int64_t count, int window, int hop) {
    Spectrogram result = {.frames = (count - window % 2) / hop + 1, .bins = window / 2 + 1};
    result.values = resize(NULL, result.frames * result.bins, sizeof(float));
    Complex *roots = resize(NULL, window, 3 * sizeof(Complex)), *spectrum = roots + window;
    Fourier fourier = {window, roots, .scratch = spectrum + window};
    double *signal = resize(NULL, window, sizeof(double));
    for (int i = 0; i < window; i++)
        roots[i] = cexp(-2 * M_PI * I * i / window);

    for (int64_t frame = 0; frame < result.frames; frame++) {
        for (int i = 0; i < window; i++) {
            int64_t at = llabs(frame * hop + i - window / 2);
            signal[i] = samples[at < count ? at : 2 * (count - 1) - at] * 0x1p31 * (0.54 - 0.46 * creal(roots[i]));
        }
        transform(&fourier, signal, window, spectrum);
        for (int bin = 0; bin < result.bins; bin++) {
            double power = creal(spectrum[bin] * conj(spectrum[bin]));
            result.values[frame * result.bins + bin] = (float)log(1 + sqrt(power));
        }
    }
    if (!normalise(result.values, result.frames * result.bins))
        result.frames = 0;
    free(signal);
    free(roots);
    return result;
}
