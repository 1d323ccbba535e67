pipeline_proto = custom_target('pipeline_proto',
  input: 'pipeline.proto',
  output: ['pipeline.pb-c.c', 'pipeline.pb-c.h'],
  command: [
    find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@',
  ],
)

# The benchmark measures these same stages, under this same load.
pipeline_stages = declare_dependency(
  link_with: static_library('pipeline_stages', 'device.c', 'load.c', 'pipeline.c', pipeline_proto[1],
    c_args: strict,
    link_with: static_library('pipeline_messages', pipeline_proto, dependencies: protobuf_c),
    dependencies: [relive, threads],
  ),
  sources: pipeline_proto[1],
  include_directories: include_directories('.'),
  dependencies: [relive, threads],
)

pipeline_program = executable('pipeline', 'main.c', c_args: strict, dependencies: pipeline_stages)
