cnnrt_add_pytests(cli)
