kernel_proto = custom_target('kernel_proto',
  input: 'kernel.proto',
  output: ['kernel.pb-c.c', 'kernel.pb-c.h'],
  command: [
    find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@',
  ],
)

kernel_program = executable('kernel', 'main.c', 'survey.c', 'worker.c', kernel_proto[1],
  c_args: strict,
  link_with: static_library('kernel_messages', kernel_proto, dependencies: protobuf_c),
  dependencies: relive,
)
