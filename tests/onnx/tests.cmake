# These are plain scripts, so that they also run by hand, in parallel, on a machine with no build tree.
set(onnx_tests ${CMAKE_CURRENT_LIST_DIR})
add_test(NAME test_operators COMMAND Python3::Interpreter ${onnx_tests}/test_operators.py $<TARGET_FILE:infer>)
add_test(NAME test_refusals COMMAND Python3::Interpreter ${onnx_tests}/test_refusals.py $<TARGET_FILE:infer>)
add_test(NAME test_operator_table
    COMMAND Python3::Interpreter ${onnx_tests}/test_operator_table.py $<TARGET_FILE:infer>)
add_test(NAME test_gpu_operators COMMAND Python3::Interpreter ${onnx_tests}/test_operators.py $<TARGET_FILE:infer>
    --device cuda --precisions fp32,fp16)
set_tests_properties(test_gpu_operators PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)
