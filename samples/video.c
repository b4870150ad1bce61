/* Classifies each frame of a video, on a CUDA stream of its own. The GPU also resizes and normalises, and
 * works on one frame while the next is read.
 *
 *     ffmpeg -i movie.mp4 -s 1280x720 -f rawvideo -pix_fmt rgb24 - | video MODEL.onnx 1280 720
 */
#include <cnnrt.h>

#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { SLOTS = 2 };

/* A frame on its way through the GPU. Its memory is pinned, so that no copy makes the host wait. */
typedef struct slot {
    void *pixels;
    float *scores;
    cudaEvent_t done;
} slot;

static void fail_if(int failed, const char *message)
{
    if (!failed) return;
    fprintf(stderr, "%s\n", message);
    exit(EXIT_FAILURE);
}

static void check(cnnrt_status status)
{
    fail_if(status != CNNRT_OK, cnnrt_last_error());
}

static void check_cuda(cudaError_t error)
{
    fail_if(error != cudaSuccess, cudaGetErrorString(error));
}

static int32_t parse_side(const char *text)
{
    char *end;
    const long side = strtol(text, &end, 10);
    fail_if(*end || side < 1 || side > INT32_MAX, "the width and the height must be whole numbers");
    return (int32_t)side;
}

static void report(size_t frame, const slot *s, size_t classes)
{
    check_cuda(cudaEventSynchronize(s->done));
    size_t best = 0;
    for (size_t i = 1; i < classes; i++)
        if (s->scores[i] > s->scores[best]) best = i;
    printf("frame %zu: class %zu\n", frame, best);
}

static void classify_frames(cnnrt_engine *engine, cnnrt_preparer *preparer, size_t frame_bytes)
{
    const size_t score_bytes = cnnrt_engine_output(engine, 0)->bytes, classes = score_bytes / sizeof(float);
    cudaStream_t stream;
    void *input, *output;
    slot slots[SLOTS];
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check_cuda(cudaMalloc(&input, cnnrt_engine_input(engine, 0)->bytes));
    check_cuda(cudaMalloc(&output, score_bytes));
    for (slot *s = slots; s != slots + SLOTS; s++) {
        check_cuda(cudaMallocHost(&s->pixels, frame_bytes));
        check_cuda(cudaMallocHost((void **)&s->scores, score_bytes));
        check_cuda(cudaEventCreateWithFlags(&s->done, cudaEventDisableTiming));
    }

    size_t frame = 0, got_bytes;
    for (; (got_bytes = fread(slots[frame % SLOTS].pixels, 1, frame_bytes, stdin)) == frame_bytes; frame++) {
        const slot *s = &slots[frame % SLOTS];
        check(cnnrt_preparer_enqueue(preparer, s->pixels, 0, 0, input, stream));
        check(cnnrt_engine_enqueue(engine, (const void *[]){input}, &output, stream));
        check_cuda(cudaMemcpyAsync(s->scores, output, score_bytes, cudaMemcpyDeviceToHost, stream));
        check_cuda(cudaEventRecord(s->done, stream));
        if (frame > 0) report(frame - 1, &slots[(frame - 1) % SLOTS], classes); /* That frees its slot. */
    }
    if (frame > 0) report(frame - 1, &slots[(frame - 1) % SLOTS], classes);
    fail_if(got_bytes || ferror(stdin), "the last frame is cut short: are the width and the height right?");

    for (slot *s = slots; s != slots + SLOTS; s++) {
        cudaEventDestroy(s->done);
        cudaFreeHost(s->scores);
        cudaFreeHost(s->pixels);
    }
    cudaFree(output);
    cudaFree(input);
    cudaStreamDestroy(stream);
}

int main(int argc, char **argv)
{
    if (argc != 4) return fputs("usage: video MODEL.onnx WIDTH HEIGHT < frames.rgb\n", stderr), 2;
    const int32_t width = parse_side(argv[2]), height = parse_side(argv[3]);

    cnnrt_model *model;
    cnnrt_engine *engine;
    cnnrt_preparer *preparer;
    cnnrt_options options = CNNRT_OPTIONS_INIT;
    options.precision = CNNRT_PRECISION_FP16;
    options.batch = 1;
    check(cnnrt_model_load_file(argv[1], &model));
    check(cnnrt_engine_create(model, &options, &engine));
    fail_if(cnnrt_model_input_count(model) != 1 || cnnrt_model_output_count(model) != 1 ||
                cnnrt_engine_output(engine, 0)->type != CNNRT_FLOAT32,
            "this sample needs one input, and one float32 output");
    check(cnnrt_preparer_create(engine, 0, NULL, CNNRT_PIXELS_RGB, width, height, &preparer));

    classify_frames(engine, preparer, (size_t)width * (size_t)height * 3);

    cnnrt_preparer_destroy(preparer);
    cnnrt_engine_destroy(engine);
    cnnrt_model_destroy(model);
    return EXIT_SUCCESS;
}
