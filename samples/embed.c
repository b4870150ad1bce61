/* Classifies one image through the public header: embed MODEL.onnx IMAGE */
#include <cnnrt.h>

#include <stdio.h>
#include <stdlib.h>

static void check(cnnrt_status status)
{
    if (status == CNNRT_OK) return;
    fprintf(stderr, "%s\n", cnnrt_last_error());
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    if (argc != 3) return fputs("usage: embed MODEL.onnx IMAGE\n", stderr), 2;

    cnnrt_model *model;
    cnnrt_engine *engine;
    cnnrt_image *image;
    cnnrt_options options = CNNRT_OPTIONS_INIT;
    options.backend = CNNRT_BACKEND_AUTO;
    options.batch = 1;
    check(cnnrt_model_load_file(argv[1], &model));
    check(cnnrt_engine_create(model, &options, &engine));
    check(cnnrt_image_load_file(argv[2], &image));

    const cnnrt_tensor_info *output = cnnrt_engine_output(engine, 0);
    if (cnnrt_model_input_count(model) != 1 || cnnrt_model_output_count(model) != 1 ||
        output->type != CNNRT_FLOAT32)
        return fputs("this sample needs one input, and one float32 output\n", stderr), EXIT_FAILURE;
    void *pixels; /* Any memory will do, but a GPU copies this kind sooner. */
    check(cnnrt_host_buffer_create(engine, cnnrt_engine_input(engine, 0)->bytes, &pixels));
    float *scores = malloc(output->bytes);
    const void *inputs[] = {pixels};
    void *outputs[] = {scores};
    check(cnnrt_image_prepare(image, NULL, engine, 0, 0, pixels)); /* NULL: as torchvision does it. */
    check(cnnrt_engine_run(engine, inputs, outputs));

    size_t best = 0;
    for (size_t i = 1; i < output->bytes / sizeof *scores; i++)
        if (scores[i] > scores[best]) best = i;
    printf("class %zu, on %s\n", best, cnnrt_engine_describe(engine)->device_name);

    free(scores);
    cnnrt_host_buffer_destroy(pixels);
    cnnrt_image_destroy(image);
    cnnrt_engine_destroy(engine);
    cnnrt_model_destroy(model);
    return EXIT_SUCCESS;
}
