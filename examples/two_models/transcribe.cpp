// Two models linked into one program, sharing a thread pool and a workspace. It reads frames of 40 float32 features
// from standard input, encodes them, picks a letter for each frame, and prints the text as CTC decoding does.
#include "encoder.h"
#include "speller.h"

#include <cstdio>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

class Runner {
  public:
    Runner() {
        encc_pool *made = nullptr;
        if (encoder_entry.pool_create(0, &made) != ENCC_OK)
            throw std::runtime_error("cannot start threads");
        pool.reset(made);
    }

    // Calls a model of one input and one output, whose elements go to `storage`.
    template <typename T> encc_tensor run(const encc_model &model, const encc_tensor &input, std::vector<T> &storage) {
        encc_tensor output{};
        encc_error error;
        size_t bytes = 0;
        if (model.plan(&input, &output, pool.get(), &bytes, &error) != ENCC_OK)
            throw std::runtime_error(error.message);
        workspace.resize(bytes);
        storage.resize(output.capacity / sizeof(T));
        output.data = storage.data();
        if (model.run(&input, &output, pool.get(), workspace.data(), bytes, &error) != ENCC_OK)
            throw std::runtime_error(error.message);
        return output;
    }

  private:
    std::unique_ptr<encc_pool, void (*)(encc_pool *)> pool{nullptr, encoder_entry.pool_destroy};
    std::vector<char> workspace;
};

// Repeats count once, and 0 is the blank.
std::string spell(const std::vector<int64_t> &letters) {
    std::string text;
    int64_t previous = 0;
    for (int64_t letter : letters) {
        if (letter != previous && letter != 0)
            text += static_cast<char>('a' + letter - 1);
        previous = letter;
    }
    return text;
}

} // namespace

int main() try {
    std::vector<float> features, encoded;
    for (float number; std::fread(&number, sizeof number, 1, stdin) == 1;)
        features.push_back(number);
    const encc_port &port = encoder_entry.inputs[ENCODER_INPUT_FEATURES];
    int64_t width = port.shape[2], frames = static_cast<int64_t>(features.size()) / width;
    encc_tensor input{features.data(), 0, port.dtype, port.rank, {1, frames, width}};

    Runner runner;
    std::vector<int64_t> letters;
    runner.run(speller_entry, runner.run(encoder_entry, input, encoded), letters);
    std::cout << spell(letters) << '\n';
} catch (const std::exception &error) {
    std::cerr << "transcribe: " << error.what() << '\n';
    return 1;
}
