cnnrt_add_pytests(images)
