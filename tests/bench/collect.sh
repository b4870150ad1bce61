#!/usr/bin/env bash
# Writes the timings that refit.sh fits to. usage: tests/bench/collect.sh BUILD FOLDER_FOR_NETWORKS
set -euo pipefail
bench=$(dirname "$0") build=$1 folder=$2

collect() { "$build/tests/collect_timings" "$folder/$1.onnx" "${@:2}"; }

networks=(resnet18 resnet50 resnext50_32x4d vgg16 googlenet inception_v3 mobilenet_v2 efficientnet_b0 convnext_tiny
    detector_n detector_s unet mobilenet_v3_large shufflenet_v2_x1_0)
quantised=(resnet18 resnet50 vgg16 googlenet mobilenet_v2 detector_n)
python3 "$bench/networks.py" "$folder" "${networks[@]}" >&2
python3 "$bench/int8.py" "$folder" "${quantised[@]}" >&2
python3 "$bench/survey.py" - --keep "$folder" --export >&2

for network in "${networks[@]}"; do
    case $network in
    unet) cases=(fp16:1 tf32:1 fp32:1) ;;
    detector_?) cases=(fp16:1 fp16:32 tf32:4 fp32:1 fp32:16) ;;
    *) cases=(fp16:1 fp16:8 fp16:64 tf32:1 tf32:32 fp32:1 fp32:32) ;;
    esac
    case $network in
    resnet50 | mobilenet_* | convnext_tiny) cases+=(fp16:{1,8,48}:chain) ;;&
    resnet50 | vgg16) cases+=(fp16:48:mma) ;;
    esac
    collect "$network" "${cases[@]}"
done
for network in "${quantised[@]}"; do
    cases=(fp16:1 fp16:48)
    case $network in
    resnet50 | mobilenet_v2) cases+=(fp16:{1,8,48}:chain) ;;&
    resnet50) cases+=(fp16:48:mma) ;;
    esac
    collect "$network.int8" "${cases[@]}"
done
for network in channel_sweep filter_sweep mixnet_s mobilevit_xs; do collect "$network" fp16:2 fp16:32 fp32:8; done
for network in efficientnet_lite0 efficientvit_b0 rexnet_100; do collect "$network" fp16:{2,32}:chain; done
