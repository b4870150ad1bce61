/* What --help prints. */
#ifndef INFER_USAGE_H
#define INFER_USAGE_H

static const char usage_text[] =
    "Runs an ONNX convolutional network.\n"
    "\n"
    "  infer MODEL.onnx IMAGE|FOLDER...            classify images\n"
    "  infer MODEL.onnx --input [NAME=]X.npy ...   run on tensors, in graph order unless named\n"
    "  infer MODEL.onnx --bench                    the latency of the whole network\n"
    "  infer MODEL.onnx --profile                  the time, TFLOP/s and GB/s of each step\n"
    "  infer MODEL.onnx --plan                     each step's kernel, the reason, and the arena\n"
    "\n"
    "Engine:\n"
    "  --device auto|cpu|cuda[:N[,N...]]   auto (default) takes the GPU, else the CPU\n"
    "  --precision fp32|tf32|fp16|bf16     default fp32\n"
    "  --batch N                           the size of the first axis\n"
    "  --shape [NAME=]1x3x768x1024         sizes that the model leaves open\n"
    "  --kernels LIST                      prefer these convolution families, such as direct,generic\n"
    "  --threads N                         for the CPU backend; default one for each core\n"
    "\n"
    "Images:\n"
    "  --top K                             how many classes to print; default 5\n"
    "  --labels FILE                       one class a line; ImageNet's are built in\n"
    "  --softmax auto|always|never         auto (default) applies it unless the scores sum to 1\n"
    "  --preset torchvision|timm|inception|caffe   default torchvision; the options below change it\n"
    "  --resize N|stretch                  the shorter side before the centre crop, or no crop\n"
    "  --filter bilinear|bicubic\n"
    "  --channel-order rgb|bgr\n"
    "  --range 1|255                       the value of white\n"
    "  --mean A,B,C  --std A,B,C           in the model's channel order, on the scale of --range\n"
    "  --workers N                         decoding threads; default one for each core\n"
    "  --summary                           end with the count and the images a second\n"
    "\n"
    "Results:\n"
    "  --json                              one JSON object a line\n"
    "  --output-dir DIR                    write the raw outputs as output_0.npy, output_1.npy, ...\n"
    "  --runs N                            for --bench: time N runs, not a second's worth\n"
    "  --trace FILE                        for --profile: write a trace that Perfetto opens\n"
    "  --help  --version\n"
    "\n"
    "Exit status: 0 success, 1 a bad file or a failed run, 2 wrong usage.\n";

#endif
