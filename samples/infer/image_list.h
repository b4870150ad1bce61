/* The images that the command line names, with each folder replaced by the images under it. */
#ifndef INFER_IMAGE_LIST_H
#define INFER_IMAGE_LIST_H

#include "samples/infer/arguments.h"

typedef struct image_list {
    char **paths;
    size_t count, capacity;
    size_t failures; /* Folders that were empty or could not be read. Each has been reported. */
} image_list;

/* Within a folder the order is by name, byte by byte. Hidden files, and files whose extension is not an
 * image's, are passed over. Release out also after a failure. */
cnnrt_status image_list_create(const word_list *words, image_list *out);
void image_list_release(image_list *list);

#endif
