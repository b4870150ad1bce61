/* A dense output as a picture: a heat map, a mask, or classes in colour. */
#ifndef INFER_DRAWING_H
#define INFER_DRAWING_H

#include "samples/infer/arguments.h"

/* One image's finite values at each of height x width places. */
typedef struct dense_map {
    const float *values;
    int channels, height, width;
    bool channels_last;
} dense_map;

typedef struct colour {
    uint8_t rgb[3];
} colour;

/* PASCAL VOC's palette, which starts with black. */
colour class_colour(int index);

/* These stretch the map bilinearly over the whole picture. Its pixels start as the photo's, in RGB. */
typedef struct canvas {
    uint8_t *pixels;
    int width, height, channels;
} canvas;

/* From black at low to pale yellow at high, over a dim, grey photo. */
void draw_heat_map(const dense_map *map, float low, float high, canvas *picture);
/* One channel: white above the threshold, and else black. Counts the white pixels. */
void draw_mask(const dense_map *map, float threshold, canvas *picture, size_t *white_count);
/* The colour of the class with the highest score, over the photo. Counts each class's pixels. */
void draw_classes(const dense_map *map, canvas *picture, size_t *class_counts);

#endif
