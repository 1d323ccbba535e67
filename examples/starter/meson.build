project('theatre', 'c',
  meson_version: '>= 1.0',
  default_options: ['c_std=c11', 'warning_level=3', 'buildtype=debugoptimized'],
)

relive = dependency('relive')

messages = custom_target(
  input: 'show.proto',
  output: ['@BASENAME@.pb-c.c', '@BASENAME@.pb-c.h'],
  command: [find_program('protoc-c'), '-I@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

actors = declare_dependency(
  link_with: static_library('actors', 'show.c', messages, dependencies: relive),
  sources: messages[1],
  dependencies: relive,
)

executable('book', 'main.c', dependencies: actors)
shared_module('show', 'plugin.c', name_prefix: '', dependencies: actors)
test('show', executable('test_show', 'test_show.c', dependencies: actors))
