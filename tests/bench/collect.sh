#!/usr/bin/env bash
# Writes the timings that refit.sh fits to. usage: tests/bench/collect.sh BUILD FOLDER_FOR_NETWORKS
set -euo pipefail
networks=(resnet18 resnet50 resnext50_32x4d vgg16 googlenet mobilenet_v2 efficientnet_b0 convnext_tiny detector_n
    detector_s unet mobilenet_v3_large shufflenet_v2_x1_0)
python3 "$(dirname "$0")/networks.py" "$2" "${networks[@]}" >&2
for network in "${networks[@]}"; do
    case $network in
    unet) cases=(fp16:1 fp16:4 tf32:1 fp32:1) ;;
    detector_?) cases=(fp16:1 fp16:4 fp16:32 tf32:4 fp32:1 fp32:16) ;;
    *) cases=(fp16:1 fp16:8 fp16:64 tf32:1 tf32:32 fp32:1 fp32:32) ;;
    esac
    case $network in
    resnet50 | mobilenet_* | convnext_tiny | shufflenet_* | detector_n) cases+=(fp16:{1,8,48}:chain) ;;&
    resnet50 | vgg16 | googlenet) cases+=(fp16:48:mma) ;;
    esac
    "$1/tests/collect_timings" "$2/$network.onnx" "${cases[@]}"
done
quantised=(resnet18 resnet50 vgg16 googlenet mobilenet_v2 detector_n detector_s)
python3 "$(dirname "$0")/int8.py" "$2" "${quantised[@]}" >&2
for network in "${quantised[@]}"; do
    cases=(fp16:1 fp16:8 fp16:48)
    case $network in
    resnet50 | mobilenet_v2) cases+=(fp16:{1,8,48}:chain) ;;&
    resnet50) cases+=(fp16:48:mma) ;;
    esac
    "$1/tests/collect_timings" "$2/$network.int8.onnx" "${cases[@]}"
done
python3 "$(dirname "$0")/survey.py" - --keep "$2" --export >&2
for network in channel_sweep filter_sweep mixnet_s mobilevit_xs; do
    "$1/tests/collect_timings" "$2/$network.onnx" fp16:2 fp16:32 fp32:8
done
